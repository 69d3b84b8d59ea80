# shellcheck disable=SC2086
# The provider for dnf, and for the yum that came before it. manager.sh describes the functions.
# Option lists are split on purpose.

provider_open() {
  # Left alone, both wait for their lock with no end, and answer a request for one package with
  # another that obsoletes it. In an upgrade of all, that is how a renamed package gets its fixes.
  dnf_view=--setopt=exit_on_lock=True dnf_exclusion=''
  "$want_all" || dnf_view="$dnf_view --setopt=obsoletes=False"
  dnf_caches='/var/cache/dnf /var/cache/libdnf5'
  if [ "$manager" = yum ]; then dnf_open_yum; fi
  dnf_has_worker=false dnf_settings_for_now=''
  if [ -d /usr/share/dnf5 ] || [ -d /usr/lib/sysimage/libdnf5 ]; then dnf_has_worker=true; fi
  "$1" || return 0
  mkdir -p "$scratch/cache" "$scratch/log" "$scratch/state"
  if [ "$want_action" != uninstall ]; then
    for dnf_cache in $dnf_caches; do manager_copy_cache "$dnf_cache" "$scratch/cache"; done
  fi
  dnf_view="$dnf_view --setopt=cachedir=$scratch/cache --setopt=persistdir=$scratch/state"
  if [ "$manager" = yum ]; then
    dnf_view="$dnf_view --setopt=logfile=$scratch/log/yum.log"
  else
    dnf_view="$dnf_view --setopt=logdir=$scratch/log --setopt=system_cachedir=$scratch/cache"
    manager_copy_cache /var/lib/dnf "$scratch/state"
  fi
}

# Without alwaysprompt, yum asks nothing about a package that was named, and a rehearsal would
# install it. Its cache is under the names of the architecture and the release.
dnf_open_yum() {
  dnf_view="$dnf_view --setopt=alwaysprompt=True"
  set +f
  set -- /var/cache/yum/*/[0-9l]*
  set -f
  dnf_caches=$*
}

# dnf_run RUNNER ARG...: the user's settings come after ours, and so win.
dnf_run() {
  dnf_runner=$1
  shift
  set -- "$manager" $dnf_view $dnf_settings_for_now $options_always "$@"
  dnf_settings_for_now=
  dnf_worker=$PT__installdir/package/tasks/lib/dnf_worker.sh
  case $dnf_has_worker:$dnf_runner in
    true:detached) manager_detach "$dnf_worker" "$@" ;;
    true:*) manager_call /bin/sh "$dnf_worker" "$@" ;;
    *) "$dnf_runner" "$@" ;;
  esac
}

# A repository that may be skipped is no error, and dnf 5 does not even say that it skips one. So
# none may be at first. That can end the refresh early, and a second one brings the others' lists.
provider_refresh() {
  true >"$scratch/refresh"
  dnf_refresh False && ! dnf_yum_fell_back
  set -- $? "$manager_status" "$manager_output"
  if [ "$2" != 0 ] && [ "$2" != "$TIMED_OUT" ] && ! provider_met_lock; then
    dnf_refresh True
    manager_status=$2 manager_output=$3
  fi
  # From here on the lists stay as they are, so the transaction sees what the rehearsal saw.
  dnf_view="$dnf_view --setopt=metadata_expire=-1 --setopt=*.metadata_expire=-1"
  [ "$1" = 0 ] || dnf_view="$dnf_view --setopt=*.skip_if_unavailable=True"
  return "$1"
}

# dnf_refresh MAY_SKIP
dnf_refresh() {
  dnf_settings_for_now="--setopt=metadata_expire=0 --setopt=*.metadata_expire=0 --setopt=*.skip_if_unavailable=$1"
  dnf_run manager_call -y $options_refresh makecache
}

# yum falls back on its old lists when no mirror answers, and complains as it does of a single
# mirror. The difference is that it leaves the repository's cookie untouched.
dnf_yum_fell_back() {
  [ "$manager" = yum ] && grep -qE 'repomd.xml: \[Errno|^Could not (retrieve mirrorlist|get metalink)' "$scratch/output" ||
    return 1
  if "$manager_private"; then set -- "$scratch/cache"; else set -- $dnf_caches; fi
  [ -n "$(find "$@" -name cachecookie ! -newer "$scratch/refresh" 2>/dev/null)" ]
}

provider_add_listed() { listed_names="$listed_names $name_base"; }

provider_list() {
  if [ "$manager" = yum ]; then
    dnf_run manager_call ${1:+--disableexcludes=all --disableincludes=all --disableplugin=versionlock} \
      -q --showduplicates list available $listed_names || grep -q 'No matching Packages' "$scratch/output"
  elif [ $# = 0 ]; then
    dnf_query
  else
    # dnf 4 calls every repository `all`, and dnf 5 `*`. Not every build knows of modules.
    dnf_query '--setopt=disable_excludes=all,*' --disable-modular-filtering ||
      dnf_query '--setopt=disable_excludes=all,*'
  fi
}

dnf_query() {
  dnf_run manager_call -q repoquery "$@" --queryformat '%{name}.%{arch} %{epoch}:%{version}-%{release}\n' $listed_names
}

# Word by word, because yum breaks long rows.
provider_read_list() {
  awk -v name="$name_base" '{
    for (i = 1; i <= NF; i++) {
      if (ours && $i ~ /-/) print arch, $i
      arch = substr($i, length(name) + 2)
      ours = index($i, name ".") == 1 && arch !~ /\.|^(no)?src$/
    }
  }'
}

provider_vouch() { dnf_view="$dnf_view --setopt=localpkg_gpgcheck=False"; }

provider_can_rehearse() { is_root; }

# Leave to erase turns a conflict into a list of removals, which can be reported or allowed.
# Declining the transaction is a failure to both managers, so the summary tells that there was one.
provider_rehearse() {
  dnf_move manager_call true --assumeno ||
    { [ "$manager_status" = 1 ] && grep -q '^Transaction Summary' "$scratch/output"; }
}

# A row is NAME ARCH VERSION ..., and goes on in a deeper indent when the name is long.
provider_read_plan() {
  awk '
    function flush(column) {
      if (sign && split(row, column, " ") >= 3) print sign, column[1] "." column[2], column[3], sign == "+" ? how : ""
      row = ""
    }
    /^Transaction Summary/ { exit }
    /^[^ ]/ {
      flush()
      sign = /^Removing.*:$/ ? "-" : /^(Installing|Upgrading|Updating|Downgrading|Reinstalling).*:$/ ? "+" : ""
      how = /^Installing/ ? "beside" : /^Downgrading/ ? "downgrade" : "replace"
      if (/ repositories:$/) sign = ""
      next
    }
    sign && $1 == "replacing" { print "-", NF == 3 ? $2 " " $3 : $2 "." $3 " " $4; next }
    /^ [^ ]/ { flush() }
    { row = row " " $0 }
    END { flush() }'
}

# The transaction checks the signatures. Doing so here could import a key in a dry run.
provider_download() {
  for dnf_cache in $dnf_caches; do manager_link_packages "$dnf_cache" "$scratch/cache"; done
  dnf_move manager_call "$allow_removals" -y --downloadonly '--setopt=*.gpgcheck=False' --setopt=localpkg_gpgcheck=False
}

provider_move() { dnf_move detached "$allow_removals" -y $options_transaction; }

# dnf_move RUNNER MAY_ERASE OPTION...
dnf_move() {
  dnf_mover=$1 dnf_may_erase=$2
  shift 2
  case $manager:$target_is_everything:$target_move in
    *:uninstall) dnf_settings_for_now=--setopt=clean_requirements_on_remove=False; set -- remove "$@" ;;
    # A package that cannot be upgraded is left out, so that it does not keep the others back.
    yum:true:*) set -- update --skip-broken "$@" ;;
    dnf:true:*)
      dnf_settings_for_now=--setopt=best=False
      if "$allow_removals"; then set -- --allowerasing "$@"; fi
      set -- upgrade "$@"
      ;;
    # To yum, `upgrade` also means to take a package that obsoletes this one.
    yum:*:upgrade) set -- update "$@" ;;
    yum:*) set -- "$target_move" "$@" ;;
    *)
      dnf_settings_for_now=--setopt=best=True
      if "$dnf_may_erase"; then set -- --allowerasing "$@"; fi
      set -- "$target_move" "$@"
      ;;
  esac
  # yum takes an epoch only together with an architecture.
  for dnf_word in $target_packages; do
    dnf_package=${dnf_word%%/*} dnf_copy=${dnf_word#*/}
    case ${dnf_copy#*/} in
      '') ;;
      *:*) dnf_package=$dnf_package-${dnf_copy#*/} ;;
      *) dnf_package=$dnf_package-0:${dnf_copy#*/} ;;
    esac
    [ -z "${dnf_copy%%/*}" ] || dnf_package=$dnf_package.${dnf_copy%%/*}
    set -- "$@" "$dnf_package"
  done
  dnf_run "$dnf_mover" "$@" ${target_file:+"$target_file"} $dnf_exclusion $options_move
}

# A script that fails after its package's files are in place does not change the exit status.
provider_judge() {
  if [ "$manager_status" != 0 ]; then
    manager_trouble="$manager exited with status $manager_status"
  elif grep -aqE 'scriptlet failed, (exit status|signal)|(Error in|Non-fatal) [A-Z<].* scriptlet|Non-critical error in .*scriptlet'; then
    manager_trouble="a package's script failed"
  fi
}

provider_met_lock() {
  [ "$manager_status" != 200 ] || return 0
  case $manager_output in
    *"Running scriptlet"*) return 1 ;;
    *"already locked by"* | *"holding the yum lock"* | *"dnf was ended, as another process holds its lock"*) ;;
    *"obtain"*"transaction lock"* | *"transaction lock on"*"temporarily unavailable"*) ;;
    *) return 1 ;;
  esac
}
