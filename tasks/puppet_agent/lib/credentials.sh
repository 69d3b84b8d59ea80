# Gives the package manager the login for a puppetcore repository, in the files that Puppet's own
# instructions name. The password goes only through the shell's built-in commands and private files.

ZYPPER_CREDENTIALS=PuppetcoreCreds

credentials_ensure() {
  # There is nothing to compare with until the release package is there, nor for another user than root.
  if dry_run && { "$agent_changed" || ! is_root; }; then
    agent_note store "the repository's credentials"
    return
  fi
  credentials_found=false credentials_stored=false
  each_line "$(release_files)" credentials_for_file
  "$credentials_found" ||
    fail source-invalid "$release_name sets up no repository for $manager, so the credentials have no place. Check the source."
  if "$credentials_stored"; then agent_note store "the repository's credentials"; fi
}

credentials_for_file() {
  [ -f "$1" ] || return 0
  case $manager:$1 in
    apt:*.list | apt:*.sources)
      credentials_server=$(sed -n -E '/^#/d; s|.*(https?://[^/ ]+).*|\1|p' "$1" | head -n 1)
      # apt sends a login over plain HTTP only if the entry says so.
      credentials_write /etc/apt/auth.conf.d/apt-puppetcore-puppet.conf \
        "machine ${credentials_server#https://}${NEWLINE}login $username${NEWLINE}password $password"
      ;;
    zypper:*.repo)
      credentials_write "/etc/zypp/credentials.d/$ZYPPER_CREDENTIALS" "username=$username${NEWLINE}password=$password"
      credentials_write "$1" "$(sed -E "/^baseurl *=[^?]*\$/s/ *\$/?auth=basic\\&credentials=$ZYPPER_CREDENTIALS/" "$1")" 644
      ;;
    dnf:*.repo | yum:*.repo) credentials_write "$1" "$(credentials_in_sections <"$1")" ;;
    *) return 0 ;;
  esac
  credentials_found=true
}

credentials_in_sections() {
  while IFS= read -r credentials_line || [ -n "$credentials_line" ]; do
    case $credentials_line in
      username[\ =]* | password[\ =]*) ;;
      \[*) printf '%s\n' "$credentials_line" "username=$username" "password=$password" ;;
      *) printf '%s\n' "$credentials_line" ;;
    esac
  done
}

# credentials_write FILE TEXT [MODE]
credentials_write() {
  set -- "$1" "$2" "${3:-600}"
  [ "$(cat "$1" 2>/dev/null)" != "$2" ] || [ "$(stat -c %a "$1")" != "$3" ] || return 0
  credentials_stored=true
  dry_run && return
  # Every manager passes over a name that ends in a tilde.
  if ! (mkdir -p "${1%/*}" && umask 077 && rm -f "$1~" && printf '%s\n' "$2" >"$1~" &&
    chmod "$3" "$1~" && mv -f "$1~" "$1") 2>/dev/null; then
    rm -f "$1~"
    fail file-failed "Could not write $1. Check that its disk has room and is not read-only."
  fi
  agent_changed=true
}
