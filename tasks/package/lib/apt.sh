# shellcheck disable=SC2086
# The provider for apt. manager.sh describes the functions. Option lists are split on purpose.

provider_open() {
  export DEBIAN_FRONTEND=noninteractive APT_LISTCHANGES_FRONTEND=none APT_LISTBUGS_FRONTEND=none
  # Ubuntu's needrestart would restart other services. Old versions know only the second variable.
  export NEEDRESTART_SUSPEND=1 NEEDRESTART_MODE=l
  # dpkg obeys these two over --force-confnew, whatever their order.
  apt_keep='-o Dpkg::Options::=--force-confdef -o Dpkg::Options::=--force-confold'
  if "$options_replace_configuration"; then
    apt_keep=
    export UCF_FORCE_CONFFNEW=1
  else
    export UCF_FORCE_CONFFOLD=1
  fi
  apt_view='' apt_exclusion=''
  if "$1"; then apt_open_private; fi
  apt_is_interrupted=false
  if apt_journal_has_entries; then apt_open_journal; fi
}

apt_journal_has_entries() {
  set +f
  set -- /var/lib/dpkg/updates/[0-9]*
  set -f
  [ -e "$1" ]
}

# A dpkg that was killed has left its last steps in a journal, which apt does not read. The rehearsal
# gets the state with those steps, as the transaction will once its worker has had them written in.
apt_open_journal() {
  apt_is_interrupted=true
  # shellcheck disable=SC2016,SC2046
  dpkg-query --status $(dpkg-query --show --showformat='${binary:Package}\n') >"$scratch/status" 2>/dev/null
  [ -s "$scratch/status" ] || database_failed "dpkg-query --status gave nothing"
  apt_view="$apt_view -o Dir::State::status=$scratch/status -o Dir::Cache::pkgcache= -o Debug::NoLocking=true"
}

# The update hooks are cleared because they write to the system: stamps, command and app indexes.
apt_open_private() {
  apt_folder=$scratch_root/apt
  mkdir -p "$apt_folder/lists/partial" "$apt_folder/cache/archives/partial" "$apt_folder/log"
  apt_lists=$(apt-config shell lists Dir::State::lists/d 2>/dev/null)
  apt_lists=${apt_lists#*\'}
  apt_lists=${apt_lists%\'}
  apt_lists=${apt_lists:-/var/lib/apt/lists}
  # An uninstall only reads them.
  if [ "$want_action" != uninstall ]; then
    manager_copy_cache "$apt_lists" "$apt_folder/lists"
    apt_lists=$apt_folder/lists
  fi
  printf '%s;\n' \
    "Dir::State::lists \"$apt_lists\"" \
    "Dir::Cache \"$apt_folder/cache\"" \
    'Dir::Cache::pkgcache "pkgcache.bin"' \
    'Dir::Cache::srcpkgcache "srcpkgcache.bin"' \
    "Dir::Log \"$apt_folder/log\"" \
    'Acquire::Languages "none"' \
    'Debug::NoLocking "true"' \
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
  manager_call apt-get -q -o Acquire::Retries=1 $options_always $options_refresh $apt_view update &&
    ! grep -qE '^(W: Failed to fetch|W: Some index files failed)' "$scratch/output"
}

provider_add_listed() {
  listed_names="$listed_names $want_name"
  for apt_copy in ${own_copies:+$other_copies}; do listed_names="$listed_names $name_base:${apt_copy%%/*}"; done
}

provider_list() { manager_call apt-cache $options_always $apt_view policy $listed_names; }

# apt takes an unknown name for a pattern, so the heading is compared. A version known only from
# dpkg's status file is not on offer, unless it is there to be finished.
provider_read_list() {
  awk -v name="$name_base" -v native="${dpkg_native:-native}" -v unfinished="$unfinished_version" '
    /^[^ ]/ { split($0, heading, ":"); ours = heading[1] == name; arch = heading[2] ? heading[2] : native; version = "" }
    !ours { next }
    /^ (\*\*\*|   ) [^ ]+ -?[0-9]+/ { version = $1 == "***" ? $2 : $1; next }
    version != "" && ($NF == "Packages" || version "" == unfinished) { print arch, version }'
}

provider_can_rehearse() { :; }

provider_rehearse() { apt_move manager_call --simulate $apt_view; }

provider_read_plan() {
  awk '
    /^[^ ]/ { lists_downgrades = /DOWNGRAD/ }
    lists_downgrades && /^ / { for (i = 1; i <= NF; i++) goes_down[$i] }
    $1 == "Remv" || $1 == "Purg" { print "-", $2 }
    ($1 == "Inst" || $1 == "Conf") && match($0, /\([^ ]+/) {
      print "+", $2, substr($0, RSTART + 1, RLENGTH - 1), ($2 in goes_down) ? "downgrade" : "replace"
    }'
}

provider_download() {
  manager_link_packages /var/cache/apt/archives "$scratch_root/apt/cache/archives"
  apt_move manager_call --download-only $apt_view
}

provider_move() {
  set -- $options_transaction
  [ "$target_move" = uninstall ] || "$allow_removals" || set -- "$@" --no-remove
  apt_move apt_detach "$@"
}

# apt marks what it is asked for as manually installed, which is right only for a new package.
apt_detach() {
  apt_marked=
  for apt_copy in $target_marked; do
    apt_arch=${apt_copy#*/}
    apt_marked="$apt_marked ${apt_copy%/*}${apt_arch:+:$apt_arch}"
  done
  manager_detach "$PT__installdir/package/tasks/lib/apt_worker.sh" "$apt_is_interrupted" "$apt_marked" "$@"
}

# apt_move RUNNER OPTION...
apt_move() {
  apt_runner=$1
  shift
  set -- apt-get -q -y -o Dpkg::Use-Pty=0 -o APT::Get::AutomaticRemove=false $apt_keep \
    $options_always $options_move $apt_exclusion "$@"
  # With no version named, a pin can make apt choose a lower one; the caller judges that choice.
  case $target_move:$target_version:$apt_runner:$allow_downgrade in
    downgrade:* | *::manager_call:* | *::apt_detach:true) set -- "$@" --allow-downgrades ;;
  esac
  case $unfinished_state:$target_move in
    half-installed:uninstall) set -- "$@" -o Dpkg::Options::=--force-remove-reinstreq ;;
    half-installed:*) set -- "$@" --reinstall ;;
  esac

  # --fix-broken lets apt go on from a run of dpkg that ended half way.
  case $target_is_everything:$allow_removals:$target_move in
    true:true:*) set -- "$@" ${unfinished_state:+--fix-broken} dist-upgrade ;;
    true:*) set -- "$@" ${unfinished_state:+--fix-broken} --with-new-pkgs upgrade ;;
    *:uninstall) set -- "$@" remove ;;
    *) set -- "$@" install ;;
  esac
  for apt_word in $target_packages; do
    apt_package=${apt_word%%/*} apt_copy=${apt_word#*/} apt_version=${apt_word##*/}
    if [ -n "${apt_copy%%/*}" ] && arch_is_foreign "${apt_copy%%/*}"; then apt_package=$apt_package:${apt_copy%%/*}; fi
    [ "$target_move" = uninstall ] || apt_package=$apt_package${apt_version:+=$apt_version}
    set -- "$@" "$apt_package"
  done
  "$apt_runner" "$@" ${target_file:+"$target_file"}
}

provider_judge() {
  [ "$manager_status" = 0 ] || manager_trouble="apt-get exited with status $manager_status"
}

# Only the last line counts, as a package's script may print the same complaint.
provider_met_lock() {
  case $manager_output in *"Could not get lock"* | *"locked by another process"*) ;; *) return 1 ;; esac
  case ${manager_output##*"$NEWLINE"} in "E: Unable to "*lock*) ;; *) return 1 ;; esac
}
