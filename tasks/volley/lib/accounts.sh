# What the tasks `user` and `group` share: looking accounts up, choosing an id, and running the
# system's tools, which are those of shadow-utils or else BusyBox's.

load volley/driver.sh volley/parameters.sh volley/deadline.sh volley/checksum.sh volley/listed_diff.sh

# How long a task waits for another run that is changing accounts.
ACCOUNTS_CLAIM_SECONDS=120
ACCOUNTS_LOOKUP_SECONDS=30
ACCOUNTS_SEARCH_SECONDS=300
# usermod goes through a whole home when an id changes.
ACCOUNTS_TOOL_SECONDS=1800

claim=accounts checks_advice='let it finish'
accounts_searched=''
find_deadline_tool

accounts_suite=busybox
if have useradd; then accounts_suite=shadow; fi

# account_find passwd|group NAME_OR_ID: fails if there is none. Sets account_is_local, account_name and
# account_id, and for a user account_gid, account_home and account_shell, or for a group account_members.
account_find() {
  account_is_local=true
  account_entry=$(KEY=$2 awk -F: '
    (ENVIRON["KEY"] ~ /^[0-9]+$/ ? $3 : $1) "" == ENVIRON["KEY"] "" { print; exit }' "/etc/$1" 2>/dev/null) ||
    fail account-failed "Could not read /etc/$1. Check that it is there, and that this user may read it."
  if [ -z "$account_entry" ] && have getent; then
    account_is_local=false
    account_entry=$(within "$ACCOUNTS_LOOKUP_SECONDS" getent "$1" "$2" 2>/dev/null)
    case $? in
      0 | 2) ;;
      *) fail account-failed "'getent $1 $2' failed or gave no answer. Check the sources in /etc/nsswitch.conf." ;;
    esac
  fi
  [ -n "$account_entry" ] || return 1
  IFS=:
  # shellcheck disable=SC2086
  set -- $account_entry
  unset IFS
  account_name=$1 account_id=${3-} account_gid=${4-} account_members=${4-} account_home=${6-} account_shell=${7-}
}

# account_lists USER: whether the group that was last found names that user as a member.
account_lists() {
  case ",$account_members," in *",$1,"*) ;; *) return 1 ;; esac
}

# accounts_expect_new_name NAME: a directory may have other names, but not every tool makes them.
accounts_expect_new_name() {
  case ${1%\$} in
    '' | [!A-Za-z0-9_]* | *[!A-Za-z0-9_.-]* | ?????????????????????????????????*)
      invalid name "must be up to 32 letters, digits, dots, dashes and underscores for a new account"
      ;;
  esac
}

# accounts_refuse_directory WHAT
accounts_refuse_directory() {
  fail account-not-local "$1 comes from a directory such as LDAP, and not from the target's own files. Change it there."
}

# accounts_expect_free_id passwd|group PARAMETER ID
accounts_expect_free_id() {
  account_find "$1" "$3" || return 0
  detail_text parameter "$2"
  fail account-conflict "The $2 $3 belongs to $account_name. Give another, or leave $2 out."
}

# accounts_choose_id UID|GID IS_SYSTEM: sets accounts_new_id. The task chooses it, so that a dry run
# can tell it. A uid is free as a gid too, for the user's own group. An id that still owns something in
# /home is passed over, as the new account would inherit what a removed one has left.
accounts_choose_id() {
  for accounts_new_id in $(accounts_list_free_ids "$1" "$2"); do
    account_find group "$accounts_new_id" && continue
    [ "$1" = UID ] && account_find passwd "$accounts_new_id" && continue
    return 0
  done
  fail account-conflict "No id is free in the range that /etc/login.defs sets. Give one."
}

accounts_list_free_ids() {
  {
    cat /usr/etc/login.defs /etc/login.defs
    echo
    set +f
    if [ "$1" = UID ]; then
      awk -F: '{ print "used", $3 }' /etc/passwd
      awk -F: '{ print "avoided", $3 }' /etc/group
      stat -c 'used %u' /home/*
    else
      awk -F: '{ print "used", $3 }' /etc/group
      stat -c 'used %g' /home/*
    fi
  } 2>/dev/null | awk -v kind="$1" -v is_system="$2" '
    function setting(name, usual) { return name in settings ? settings[name] : usual }
    function offer(id) { if (!(sprintf("%.0f", id) in taken)) { printf "%.0f\n", id; offered++ } }
    $1 == "used" { used[$2] = 1 }
    $1 == "used" || $1 == "avoided" { taken[$2] = 1; next }
    $2 ~ /^[0-9]+$/ { settings[$1] = $2 + 0 }
    END {
      lowest = setting(kind "_MIN", 1000)
      highest = setting(kind "_MAX", 60000)
      if (is_system == "true") {
        for (id = setting("SYS_" kind "_MAX", lowest - 1); id >= setting("SYS_" kind "_MIN", 101) && offered < 100; id--) offer(id)
        exit
      }
      first = lowest
      for (id in used) if (id + 0 >= first && id + 0 <= highest) first = id + 1
      for (id = first; id <= highest && offered < 100; id++) offer(id)
      for (id = lowest; id < first && offered < 100; id++) offer(id)
    }'
}

# accounts_refuse_if_files_remain -user|-group ID WHAT [SPARED_PATH...]: an id that changes leaves
# its files behind, for whichever account gets it next. The local disks are searched once.
accounts_refuse_if_files_remain() {
  [ "$accounts_searched" != "$1 $2" ] || return 0
  accounts_searched="$1 $2" accounts_test=$1 accounts_old_id=$2 accounts_what=$3
  shift 3
  for accounts_spared; do
    set -- "$@" -path "$(printf '%s\n' "$accounts_spared" | sed 's/[][*?\\]/\\&/g')" -prune -o
    shift
  done
  IFS=$NEWLINE
  # shellcheck disable=SC2046
  set -- $(accounts_list_disks) -xdev "$@" "$accounts_test" "$accounts_old_id" -print
  unset IFS
  accounts_found=$({
    within "$ACCOUNTS_SEARCH_SECONDS" find "$@" 2>/dev/null
    [ $? != "$TIMED_OUT" ] || echo unfinished
  } | head -n 1)
  case $accounts_found in
    '') ;;
    unfinished)
      fail account-in-use "The search for the files of $accounts_what did not end within $ACCOUNTS_SEARCH_SECONDS s, so its id was left as it is. Change it by hand."
      ;;
    *)
      detail_text path "$accounts_found"
      fail account-in-use "$accounts_found belongs to $accounts_what, and would keep the old id. First give the new id to all that 'find / $accounts_test $accounts_old_id' lists."
      ;;
  esac
}

accounts_list_disks() {
  echo /
  awk '$2 != "/" && $3 ~ /^(ext[234]|xfs|btrfs|zfs|f2fs|bcachefs|jfs|ubifs|jffs2|tmpfs)$/ {
    gsub(/\\040/, " ", $2)
    print $2
  }' /proc/mounts 2>/dev/null
}

# accounts_check TOOL...: the preflight checks of a change that needs those programs.
accounts_check() {
  accounts_lacking=
  for accounts_tool; do
    if ! have "$accounts_tool"; then
      accounts_lacking=$accounts_tool
    elif [ "$accounts_suite" = busybox ]; then
      # Other systems have programs of the same names, with other options.
      case $accounts_tool:$("$accounts_tool" --help 2>&1 </dev/null) in
        *BusyBox* | chpasswd:*) ;;
        *) accounts_lacking="BusyBox's $accounts_tool" ;;
      esac
    fi
  done
  if [ -n "$accounts_lacking" ]; then
    check_failed platform "this change needs $accounts_lacking, which the target lacks; install shadow-utils, whose package may be called shadow or passwd"
  else
    check_passed platform "the target has the tools for this change"
  fi
  check_privilege
  if [ $# -gt 0 ] && is_root && { [ ! -w /etc ] || [ ! -w /etc/passwd ] || [ ! -w /etc/group ]; }; then
    check_failed disk "/etc/passwd or /etc/group cannot be written; mount /etc for writing, or see lsattr"
  fi
}

accounts_fingerprint() { cat /etc/passwd /etc/group /etc/shadow 2>/dev/null | hash_input; }

# accounts_run PROGRAM ARG...: runs a tool that changes accounts, or ends the task with its complaint.
accounts_run() {
  accounts_had_changed=$changed accounts_before=$(accounts_fingerprint)
  changed=true
  accounts_said=$(within "$ACCOUNTS_TOOL_SECONDS" "$@" 2>&1) && return
  accounts_said=$(printf '%s\n' "${accounts_said:-it exited with status $?}" | tail -n 5 | cut -c 1-300)
  [ "$(accounts_fingerprint)" != "$accounts_before" ] || changed=$accounts_had_changed
  fail account-failed "Could not $driver_intent: ${accounts_said%.}. Fix that, and run the task again."
}
