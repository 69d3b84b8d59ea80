# Helps to write the files that tell a package manager of a repository.

# write_manager_file FILE MODE: replaces the file with the standard input, in one step. Every manager
# passes over the draft, whose name ends in a tilde.
write_manager_file() {
  (mkdir -p "${1%/*}" && umask 077 && rm -f "$1~" && cat >"$1~" && chmod "$2" "$1~" && mv -f "$1~" "$1") 2>/dev/null &&
    return
  rm -f "$1~" 2>/dev/null
  return 1
}

# Sets apt_codename, which for a derived system is that of its parent. Needs read_os.
find_apt_codename() {
  apt_codename=$(sed -n -E 's/^(UBUNTU|DEBIAN)_CODENAME="?([a-z]+).*/\2/p' /etc/os-release 2>/dev/null)
  apt_codename=${apt_codename%%"$NEWLINE"*}
  apt_codename=${apt_codename:-$os_codename}
}
