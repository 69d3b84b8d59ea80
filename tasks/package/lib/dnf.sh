# shellcheck disable=SC2086
# The provider for dnf, and for the yum that came before it. manager.sh describes the functions.
# Option lists are split on purpose.

provider_open() {
  dnf_settings=
  manager_sort_options dnf_sort_option
  # Left alone, both wait for their lock with no end, and answer a request for one package with
  # another that obsoletes it.
  dnf_view='--setopt=exit_on_lock=True --setopt=obsoletes=False'
  "$1" || return 0
  mkdir -p "$scratch/cache" "$scratch/log" "$scratch/state"
  if [ "$manager" = yum ]; then
    dnf_view="$dnf_view --setopt=logfile=$scratch/log/yum.log"
  else
    dnf_view="$dnf_view --setopt=logdir=$scratch/log"
    if [ "$want_action" != uninstall ]; then
      manager_copy_cache /var/cache/dnf "$scratch/cache"
      manager_copy_cache /var/cache/libdnf5 "$scratch/cache"
    fi
    manager_copy_cache /var/lib/dnf "$scratch/state"
  fi
  dnf_view="$dnf_view --setopt=cachedir=$scratch/cache --setopt=persistdir=$scratch/state"
  [ "$manager" = yum ] || dnf_view="$dnf_view --setopt=system_cachedir=$scratch/cache"
}

# These bear on what is on offer, so queries get them too.
dnf_sort_option() {
  case ${1%%=*} in
    --enablerepo | --disablerepo | --repo | --repoid | --repofrompath | --releasever | --setopt) ;;
    --exclude | -x | --disableexcludes | --config | -c | --enableplugin | --disableplugin) ;;
    --nogpgcheck | --noplugins) dnf_settings="$dnf_settings $1"; return ;;
    *) return ;;
  esac
  case $1 in
    *=*) dnf_settings="$dnf_settings $1" ;;
    *) dnf_settings="$dnf_settings $1 $2"; return 2 ;;
  esac
}

provider_refresh() {
  manager_call "$manager" $dnf_settings $dnf_view -y '--setopt=*.metadata_expire=0' \
    --setopt=metadata_expire=0 makecache
  set -- $?
  # From here on the lists stay as they are, so the transaction sees what the rehearsal saw.
  dnf_view="$dnf_view --setopt=metadata_expire=-1 --setopt=*.metadata_expire=-1"
  [ "$1" = 0 ] || dnf_view="$dnf_view --setopt=*.skip_if_unavailable=True"
  [ "$1" = 0 ] && ! grep -q '^Ignoring repositories' "$scratch/output"
}

provider_list() {
  if [ "$manager" = dnf ]; then
    manager_call dnf $dnf_settings $dnf_view -q repoquery \
      --queryformat '%{name}.%{arch} %{epoch}:%{version}-%{release}\n' "$want_name"
  else
    manager_call yum $dnf_settings $dnf_view -q --showduplicates list available "$want_name" ||
      grep -q 'No matching Packages' "$scratch/output"
  fi
}

# Word by word, because yum breaks long rows.
provider_read_list() {
  awk -v name="$want_name" '{
    for (i = 1; i <= NF; i++) {
      if (ours && $i ~ /-/) print $i
      word = $i
      ours = word !~ /\.(no)?src$/ && sub(/\.[^.]+$/, "", word) && word == name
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
      if (sign && split(row, column, " ") >= 3) print sign, column[1], column[3]
      row = ""
    }
    /^Transaction Summary/ { exit }
    /^[^ ]/ {
      flush()
      sign = /^Removing.*:$/ ? "-" : /^(Installing|Upgrading|Updating|Downgrading|Reinstalling).*:$/ ? "+" : ""
      next
    }
    sign && $1 == "replacing" { if (NF == 3) sub(/\.[^.]+$/, "", $2); print "-", $2; next }
    /^ [^ ]/ { flush() }
    { row = row " " $0 }
    END { flush() }'
}

provider_move() { dnf_move "$1" "$allow_removals" -y; }

# dnf_move RUNNER MAY_ERASE OPTION
dnf_move() {
  dnf_runner=$1
  dnf_package=$want_name
  if [ "$target_move" != uninstall ] || [ -n "$want_version" ]; then
    case $target_version in
      '') ;;
      *:*) dnf_package=$want_name-$target_version ;;
      *) dnf_package=$want_name-0:$target_version ;;
    esac
  fi
  case $manager:$target_move:$2 in
    *:uninstall:*) set -- "$3" --setopt=clean_requirements_on_remove=False remove ;;
    yum:*) set -- "$3" "$target_move" ;;
    *:true) set -- "$3" --setopt=best=True "$target_move" --allowerasing ;;
    *) set -- "$3" --setopt=best=True "$target_move" ;;
  esac
  "$dnf_runner" "$manager" $dnf_view "$@" "${target_file:-$dnf_package}" $want_options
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
    *"already locked by"* | *"holding the yum lock"*) ;;
    *"obtain"*"transaction lock"* | *"transaction lock on"*"temporarily unavailable"*) ;;
    *) return 1 ;;
  esac
}
