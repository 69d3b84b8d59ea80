# The login: a mirror gets it with the download, and the package manager in the files that Puppet's
# own instructions name. The password goes only through the shell's built-in commands and private files.

load volley/repository_login.sh volley/repository_files.sh

ZYPPER_CREDENTIALS=PuppetcoreCreds

# credentials_add_to_url SOURCE: sets credentials_url, with the login if it is a mirror's URL that has
# none of its own, and credentials_sent to whether it was added.
credentials_add_to_url() {
  credentials_url=$1 credentials_sent=false
  [ -n "$password" ] && [ -n "$collection_mirror" ] || return 0
  credentials_authority=${1#*://}
  case $1 in /*) return 0 ;; esac
  case ${credentials_authority%%/*} in *@*) return 0 ;; esac
  credentials_url=${1%%://*}://$(percent_encode "$username"):$(percent_encode "$password")@${1#*://}
  credentials_sent=true
  warn_if_password_is_exposed "$1"
}

# Sets credentials_for_repository. A mirror's copy of a release package can still name the vendor's
# server, which must not learn the mirror's password.
credentials_choose() {
  credentials_for_repository=$collection_is_core
  if "$collection_is_core" || [ -z "$password" ] || [ -z "$collection_mirror" ]; then return 0; fi
  credentials_servers=$(credentials_list_servers)
  if "$credentials_sent"; then
    credentials_host=$(printf '%s\n' "$credentials_authority" | sed -E 's|[/?].*||; s|:[0-9]*$||')
    credentials_others=$(printf '%s\n' "$credentials_servers" |
      grep -ivxF -e "https://$credentials_host" -e "${collection_mirror%%://*}://$credentials_host")
  else
    credentials_others=$(printf '%s\n' "$credentials_servers" |
      grep -iE '//(apt|yum|nightlies)\.(puppet(labs)?\.com|voxpupuli\.org)$|^a list')
  fi
  if [ -n "$credentials_servers" ] && [ -z "$credentials_others" ]; then
    credentials_for_repository=true
  elif ! "$credentials_sent" && [ -z "$other_platforms_sources" ]; then
    invalid password "is of no use: neither $target_origin nor the repository that it names takes it; leave it out"
  elif [ -n "$credentials_others" ]; then
    warn "$manager does not get the password, as $release_name points it to ${credentials_others%%"$NEWLINE"*}"
  fi
}

# Prints SCHEME://HOST for each server that the manager would give the repository's login to. dnf
# gives it to the server of a key too, and to every one in a list of mirrors.
credentials_list_servers() {
  release_text | awk '
    /^(mirrorlist|metalink) *=/ { print "a list of mirrors" }
    /^[^ \t]/ { wanted = /^(deb[ \t]|URIs:|(baseurl|gpgkey) *=)/ }
    wanted {
      while (match($0, "https?://[^/ \t,]+")) {
        server = substr($0, RSTART, RLENGTH)
        $0 = substr($0, RSTART + RLENGTH)
        sub("//.*@", "//", server)
        sub(/:[0-9]*$/, "", server)
        print server
      }
    }'
}

credentials_ensure() {
  # There is nothing to compare with until the release package is there, nor for another user than root.
  if dry_run && { "$release_changed" || ! is_root; }; then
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
      credentials_write /etc/apt/auth.conf.d/apt-puppetcore-puppet.conf "$(print_apt_login "$credentials_server")"
      ;;
    zypper:*.repo)
      credentials_write "/etc/zypp/credentials.d/$ZYPPER_CREDENTIALS" "$(print_rpm_login)"
      credentials_write "$1" "$(sed -E "/^baseurl *=[^?]*\$/s/ *\$/?auth=basic\\&credentials=$ZYPPER_CREDENTIALS/" "$1")" 644
      ;;
    dnf:*.repo | yum:*.repo) credentials_write "$1" "$(add_login_to_sections <"$1")" ;;
    *) return 0 ;;
  esac
  credentials_found=true
}

# credentials_write FILE TEXT [MODE]
credentials_write() {
  set -- "$1" "$2" "${3:-600}"
  [ "$(cat "$1" 2>/dev/null)" != "$2" ] || [ "$(stat -c %a "$1")" != "$3" ] || return 0
  credentials_stored=true
  dry_run && return
  printf '%s\n' "$2" | write_manager_file "$1" "$3" ||
    fail file-failed "Could not write $1. Check that its disk has room and is not read-only."
  agent_changed=true
}
