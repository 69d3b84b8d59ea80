# shellcheck disable=SC2086
# The provider for apt. manager.sh describes the functions. Option lists are split on purpose.

provider_open() {
  export DEBIAN_FRONTEND=noninteractive APT_LISTCHANGES_FRONTEND=none APT_LISTBUGS_FRONTEND=none
  export UCF_FORCE_CONFFOLD=1
  apt_settings=
  manager_sort_options apt_sort_option
  apt_view=
  if "$1"; then apt_open_private; fi
}

# Settings bear on what is on offer, so queries get them too; apt-cache refuses the other options.
apt_sort_option() {
  case $1 in
    -o | --option | -c | --config-file) apt_settings="$apt_settings $1 $2"; return 2 ;;
    -o?* | --option=* | -c?* | --config-file=*) apt_settings="$apt_settings $1" ;;
  esac
}

# The update hooks are cleared because they write to the system: stamps, command and app indexes.
apt_open_private() {
  apt_folder=$scratch_root/apt
  mkdir -p "$apt_folder/lists/partial" "$apt_folder/cache/archives/partial" "$apt_folder/log"
  if [ "$want_action" != uninstall ]; then
    apt_lists=$(apt-config shell lists Dir::State::lists/d 2>/dev/null)
    apt_lists=${apt_lists#*\'}
    apt_lists=${apt_lists%\'}
    manager_copy_cache "${apt_lists:-/var/lib/apt/lists}" "$apt_folder/lists"
  fi
  printf '%s;\n' \
    "Dir::State::lists \"$apt_folder/lists\"" \
    "Dir::Cache \"$apt_folder/cache\"" \
    'Dir::Cache::pkgcache "pkgcache.bin"' \
    'Dir::Cache::srcpkgcache "srcpkgcache.bin"' \
    "Dir::Log \"$apt_folder/log\"" \
    'Acquire::Languages "none"' \
    '#clear APT::Update::Pre-Invoke' \
    '#clear APT::Update::Post-Invoke' \
    '#clear APT::Update::Post-Invoke-Success' \
    '#clear APT::Install::Pre-Invoke' \
    '#clear APT::Install::Post-Invoke-Success' \
    '#clear AptCli::Hooks' >"$apt_folder/apt.conf"
  apt_view="-c $apt_folder/apt.conf"
}

# apt-get exits with 0 when a server is merely out of reach.
provider_refresh() {
  manager_call apt-get $apt_settings $apt_view -q -o Acquire::Retries=1 update &&
    ! grep -qE '^(W: Failed to fetch|W: Some index files failed)' "$scratch/output"
}

provider_list() { manager_call apt-cache $apt_settings $apt_view policy "$want_name"; }

# apt takes an unknown name for a pattern, so the heading is compared. A version known only from
# dpkg's status file is not on offer, unless it is there to be finished.
provider_read_list() {
  awk -v name="${want_name%:*}" -v unfinished="$unfinished_version" '
    /^[^ ]/ { split($0, heading, ":"); ours = heading[1] == name; version = "" }
    !ours { next }
    /^ (\*\*\*|   ) [^ ]+ -?[0-9]+/ { version = $1 == "***" ? $2 : $1; next }
    version != "" && ($NF == "Packages" || version "" == unfinished) { print version }'
}

provider_can_rehearse() { :; }

provider_rehearse() { apt_move manager_call --simulate $apt_view; }

provider_read_plan() {
  awk '
    $1 == "Remv" || $1 == "Purg" { print "-", $2 }
    $1 == "Inst" && match($0, /\([^ ]+/) { print "+", $2, substr($0, RSTART + 1, RLENGTH - 1) }'
}

provider_move() {
  if [ "$target_move" = uninstall ] || "$allow_removals"; then
    apt_move "$1"
  else
    apt_move "$1" --no-remove
  fi
}

# apt_move RUNNER OPTION...
apt_move() {
  apt_runner=$1
  shift
  set -- apt-get -q -y -o Dpkg::Use-Pty=0 -o APT::Get::AutomaticRemove=false \
    -o Dpkg::Options::=--force-confdef -o Dpkg::Options::=--force-confold $want_options "$@"
  # With no version yet, a pin can make apt choose a lower one; the caller judges that choice.
  if [ "$target_move" = downgrade ] || [ -z "$target_version" ]; then
    set -- "$@" --allow-downgrades
  fi
  if [ "$unfinished_state" = half-installed ]; then set -- "$@" --reinstall; fi

  if [ "$target_move" = uninstall ]; then
    "$apt_runner" "$@" remove "$want_name"
  else
    "$apt_runner" "$@" install "${target_file:-$want_name${target_version:+=$target_version}}"
  fi
}

provider_judge() {
  [ "$manager_status" = 0 ] || manager_trouble="apt-get exited with status $manager_status"
}

# Only the last line counts, as a package's script may print the same complaint.
provider_met_lock() {
  case $manager_output in *"Could not get lock"* | *"locked by another process"*) ;; *) return 1 ;; esac
  case ${manager_output##*"$NEWLINE"} in "E: Unable to "*lock*) ;; *) return 1 ;; esac
}
