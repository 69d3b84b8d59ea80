# The login to a repository, which is in $username and $password, as a URL and each package manager
# spell it. It goes only through the shell's built-in commands, and no message quotes it.

# expect_encoded_url NAME URL
expect_encoded_url() {
  case $2 in
    *[[:space:][:cntrl:]\"\\]*) invalid "$1" "must have its spaces, quotes and backslashes percent-encoded" ;;
  esac
}

# warn_if_password_is_exposed URL
warn_if_password_is_exposed() {
  case $1 in http://*) warn "the password went over http://, where anyone on the way can read it; use https://" ;; esac
}

# percent_encode TEXT: prints it.
percent_encode() {
  while [ -n "$1" ]; do
    printf '%%%02X' "'$1"
    set -- "${1#?}"
  done
}

# percent_decode TEXT: prints it. A sign that no two hex digits follow stands for itself.
percent_decode() {
  while [ -n "$1" ]; do
    case $1 in
      %[0-9A-Fa-f][0-9A-Fa-f]*)
        percent_code=${1%"${1#???}"}
        printf '%b' "\\0$(printf %03o "0x${percent_code#?}")"
        set -- "${1#???}"
        ;;
      *)
        printf '%s' "${1%"${1#?}"}"
        set -- "${1#?}"
        ;;
    esac
  done
}

# print_apt_login URL: an entry of auth.conf for all that is below the URL. apt sends a login over plain
# HTTP only if the entry names that scheme.
print_apt_login() {
  printf '%s\n' "machine ${1#https://}" "login $username" ${password:+"password $password"}
}

# The lines for a section of dnf's, or for a file of zypper's credentials.
print_rpm_login() { printf '%s\n' "username=$username" "password=$password"; }

# Copies a .repo file from the standard input, with the login in each section.
add_login_to_sections() {
  while IFS= read -r section_line || [ -n "$section_line" ]; do
    case $section_line in
      username[\ =]* | password[\ =]*) ;;
      \[*) printf '%s\n' "$section_line" && print_rpm_login ;;
      *) printf '%s\n' "$section_line" ;;
    esac
  done
}
