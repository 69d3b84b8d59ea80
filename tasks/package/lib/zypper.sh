# shellcheck disable=SC2046,SC2086
# The provider for zypper. manager.sh describes the functions. Option lists are split on purpose.

ZYPPER_LOCKED=7
ZYPPER_NOT_FOUND=104
ZYPPER_SCRIPT_FAILED=107
ZYPPER_AUTO_INSTALLED=/var/lib/zypp/AutoInstalled

provider_open() {
  zypper_options=$options_move zypper_vouched=''
  zypper_command="env ZYPP_LOCK_TIMEOUT=0 zypper --non-interactive"
  for zypper_option in $options_always; do
    # A key would be imported into the system's database, even with a private cache.
    [ "$1:$zypper_option" != true:--gpg-auto-import-keys ] || zypper_option=--no-gpg-checks
    zypper_command="$zypper_command $zypper_option"
  done
  "$1" || return 0
  manager_copy_cache /var/cache/zypp "$scratch/cache"
  # Refreshing a service rewrites the repository definitions, so those are copied too.
  manager_copy_cache /etc/zypp/repos.d "$scratch/repos.d"
  zypper_command="env ZYPP_LOGFILE=$scratch/log ZYPP_LOCKFILE_ROOT=$scratch $zypper_command"
  zypper_command="$zypper_command --cache-dir $scratch/cache --reposd-dir $scratch/repos.d"
}

provider_refresh() {
  if is_root; then
    manager_call $zypper_command refresh $options_refresh
    return
  fi
  # Other users may not refresh, but a search fetches the lists that its cache lacks.
  mv "$scratch/cache" "$scratch/cached"
  manager_call $zypper_command search --match-exact zypper
  case $manager_status in
    0 | "$ZYPPER_NOT_FOUND") grep -qE '^Warning: (Skipping|Disabling) repository' "$scratch/output" || return 0 ;;
  esac
  rm -rf "$scratch/cache"
  mv "$scratch/cached" "$scratch/cache"
  return 1
}

provider_add_listed() { listed_names="$listed_names $name_base"; }

provider_list() {
  manager_call $zypper_command --no-refresh --xmlout search --details --match-exact \
    --case-sensitive --type package $options_repositories $listed_names
  zypper_succeeded || [ "$manager_status" = "$ZYPPER_NOT_FOUND" ]
}

# From 100 on the status is information: an update or a reboot is due, or a repository was skipped.
zypper_succeeded() {
  case $manager_status in 0 | 10[0-3] | 106) ;; *) return 1 ;; esac
}

# shellcheck disable=SC2016
ZYPPER_ATTRIBUTE='
  function attribute(key) {
    if (!match($0, " " key "=\"[^\"]*")) return ""
    return substr($0, RSTART + length(key) + 3, RLENGTH - length(key) - 3)
  }'

provider_read_list() {
  awk -v name="$name_base" "$ZYPPER_ATTRIBUTE"'
    /<solvable / && attribute("name") == name && attribute("repository") != "(System Packages)" {
      print attribute("arch"), attribute("edition")
    }'
}

# The only option that lets an unknown key through also ends the checks of every repository. So
# such a file becomes a repository that has no checks, in a copy of the definitions. The next call
# of zypper that does not see that copy removes the repository's cache.
provider_vouch() {
  if [ "$signature_state" = missing ]; then
    zypper_options="$zypper_options --allow-unsigned-rpm"
    return
  fi
  zypper_vouched=${scratch_root##*/}
  if ! "$manager_private"; then
    manager_copy_cache /etc/zypp/repos.d "$scratch/repos.d"
    zypper_command="$zypper_command --reposd-dir $scratch/repos.d"
  fi
  [ -z "$options_repositories" ] || zypper_options="$zypper_options --repo $zypper_vouched"
  {
    mkdir "$scratch/vouched" && ln "$target_file" "$scratch/vouched/" &&
      printf '%s\n' "[$zypper_vouched]" "baseurl=dir:$scratch/vouched" type=plaindir \
        gpgcheck=0 repo_gpgcheck=0 pkg_gpgcheck=0 >"$scratch/repos.d/$zypper_vouched.repo"
  } 2>/dev/null || fail tmpdir-failed "Could not write to $scratch_root. Make room there, or set TMPDIR."
}

provider_can_rehearse() { is_root; }

# Forcing a resolution turns a conflict into a list of removals, which can be reported or allowed.
# It can also make zypper drop the request. The last attempt is for the reason, in plain text.
provider_rehearse() {
  zypper_move manager_call --xmlout --dry-run
  zypper_succeeded && return
  if [ "$manager_status" = 4 ] && ! "$target_is_everything"; then
    zypper_move manager_call --xmlout --dry-run --force-resolution
    zypper_succeeded && grep -q '<to-remove>' "$scratch/output" && return
  fi
  provider_met_lock || zypper_move manager_call '' --dry-run
  return 1
}

provider_read_plan() {
  awk "$ZYPPER_ATTRIBUTE"'
    /<to-(install|upgrade|downgrade|reinstall|(upgrade-|downgrade-)?change-arch)>/ {
      sign = "+"
      how = /<to-install>/ ? "beside" : /<to-downgrade/ ? "downgrade" : "replace"
    }
    /<to-remove>/ { sign = "-"; how = "" }
    sign && /<solvable / && attribute("type") == "package" {
      print sign, attribute("name") "." attribute("arch"), attribute("edition"), how
      if (attribute("arch-old")) print "-", attribute("name") "." attribute("arch-old")
    }
    /<\/to-/ { sign = "" }'
}

provider_download() {
  manager_link_packages /var/cache/zypp "$scratch/cache"
  zypper_move manager_call '' --dry-run --download-only $(zypper_force)
  zypper_succeeded
}

provider_move() { zypper_move zypper_detach "$options_transaction" $(zypper_force); }

# An upgrade of all is never forced: zypper leaves out what it cannot upgrade.
zypper_force() { "$target_is_everything" || echo ${plan_removals:+--force-resolution}; }

# zypper marks what it is asked for as manually installed, which is right only for a new package.
zypper_detach() {
  zypper_marked=
  for zypper_copy in $target_marked; do zypper_marked=${zypper_marked:+$zypper_marked$NEWLINE}${zypper_copy%/*}; done
  if [ -n "$zypper_marked" ] && zypper_marked=$(grep -sxF -- "$zypper_marked" "$ZYPPER_AUTO_INSTALLED"); then
    manager_detach "$PT__installdir/package/tasks/lib/zypper_worker.sh" "$ZYPPER_AUTO_INSTALLED" "$zypper_marked" "$@"
  else
    detached "$@"
  fi
}

# zypper_move RUNNER GLOBAL_OPTIONS OPTION...
zypper_move() {
  zypper_runner=$1
  zypper_format=$2
  shift 2
  set -- "$@" $zypper_options
  case $target_move:"$zypper_options " in
    uninstall:*' -u '* | uninstall:*' --clean-deps '*) set -- remove "$@" ;;
    uninstall:*) set -- remove --no-clean-deps "$@" ;;
    # Without this option zypper keeps the newer version and exits with 0.
    downgrade:*) set -- install --oldpackage "$@" ;;
    *) if "$target_is_everything"; then set -- update "$@"; else set -- install "$@"; fi ;;
  esac
  if "$target_is_everything"; then
    set -- "$@" --type package
  elif [ -n "$zypper_vouched" ]; then
    set -- "$@" "$zypper_vouched:$archive_name=$archive_version"
  elif [ -n "$target_file" ]; then
    set -- "$@" "$target_file"
  else
    set -- "$@" --name --type package
  fi
  for zypper_word in $target_packages; do
    zypper_copy=${zypper_word#*/}
    zypper_arch=${zypper_copy%%/*} zypper_version=${zypper_copy#*/}
    set -- "$@" "${zypper_word%%/*}${zypper_arch:+.$zypper_arch}${zypper_version:+=$zypper_version}"
  done
  "$zypper_runner" $zypper_command --no-refresh $zypper_format "$@"
}

provider_judge() {
  if [ "$manager_status" = "$ZYPPER_SCRIPT_FAILED" ]; then
    manager_trouble="a package's script failed"
  elif ! zypper_succeeded; then
    manager_trouble="zypper exited with status $manager_status"
  fi
}

provider_met_lock() { [ "$manager_status" = "$ZYPPER_LOCKED" ]; }
