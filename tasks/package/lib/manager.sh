# Calls the package manager: deadlines, captured output, and telling its lock from its failures.
#
# apt.sh, dnf.sh and zypper.sh each give a provider. Its functions run the manager through
# manager_call, or through the RUNNER that they are given.
#   provider_open PRIVATE    prepares; if PRIVATE is true, later calls write only to the scratch folder
#   provider_refresh         updates the lists; fails if any repository did not answer
#   provider_list            asks for the package's versions
#   provider_read_list       prints them, from that call's output on stdin
#   provider_vouch           has it take target_file, an rpm, whatever its signature; see signature.sh
#   provider_can_rehearse    whether this user may
#   provider_rehearse        works out the target_* move without making it; fails if it cannot be made
#   provider_read_plan       prints `+ NAME VERSION` and `- NAME` lines, from that call's output
#   provider_move RUNNER     makes the move
#   provider_judge           sets manager_trouble if it went wrong; may read the whole log on stdin
#   provider_met_lock        whether the last call failed on another process's lock

MANAGER_SECONDS=300
MANAGER_PRIVATE_REFRESH_SECONDS=120
MANAGER_OUTPUT_BYTES=4096

case $manager in
  apt)
    load package/apt.sh
    ;;
  dnf | yum)
    load package/dnf.sh
    ;;
  zypper)
    load package/zypper.sh
    ;;
esac

# manager_open PRIVATE
manager_open() {
  manager_private=$1
  manager_seconds=$MANAGER_SECONDS
  manager_stale=
  mkdir -m 1777 "$scratch_root/tmp"
  provider_open "$1"
}

# manager_call PROGRAM ARG...: for calls that are safe to interrupt. What they leave in the
# temporary folder, interrupted or not, goes with ours.
manager_call() {
  within "$manager_seconds" env TMPDIR="$scratch_root/tmp" ZYPPTMPDIR="$scratch_root/tmp" "$@" \
    >"$scratch/output" 2>&1
  manager_status=$?
  [ "$manager_status" != "$TIMED_OUT" ] ||
    printf '\nError: no answer within %s s\n' "$manager_seconds" >>"$scratch/output"
  manager_keep_output <"$scratch/output"
  return "$manager_status"
}

# Keeps the end of the output, less the credentials that a repository's address can hold. They go
# first, since a cut through an address would hide it from the pattern.
manager_keep_output() {
  manager_output=$(tail -c $((MANAGER_OUTPUT_BYTES * 4)) | tr -d '\000\r' |
    sed -e 's|://[^/[:space:]]*@|://|g' -e 's|\(://[^?[:space:]]*\)?[^[:space:]]*|\1|g' |
    tail -c "$MANAGER_OUTPUT_BYTES")
}

# manager_fail KIND MESSAGE: the message gains the last lines of the output.
manager_fail() {
  detail exit_code "$manager_status"
  detail_text output "$manager_output"
  manager_excerpt=$(printf '%s\n' "$manager_output" | grep '[^[:space:]]' | tail -n 10 | cut -c 1-300)
  fail "$1" "$2${manager_excerpt:+$NEWLINE$manager_excerpt}"
}

# Sets manager_stale to the reason if the lists could not be refreshed.
manager_refresh() {
  if "$manager_private"; then manager_seconds=$MANAGER_PRIVATE_REFRESH_SECONDS; fi
  if ! provider_refresh; then
    provider_met_lock && return 1
    manager_stale=$(printf '%s\n' "$manager_output" | awk '
      NF { last = $0 }
      !first && /^(E: |W: Failed|Error: |Repository .* is invalid)/ { first = $0 }
      END { print substr(first ? first : last, 1, 300) }')
    manager_stale=${manager_stale:-status $manager_status}
  fi
  manager_seconds=$MANAGER_SECONDS
}

# Sets offered_versions.
manager_list() {
  if ! provider_list; then
    provider_met_lock && return 1
    manager_fail repository-failed "$manager could not list the versions of $want_name. Mend the cause below first."
  fi
  offered_versions=$(provider_read_list <"$scratch/output" | awk '{ sub(/^0:/, "") } !seen[$0]++')
}

# Sets plan_known, plan_version (empty if the package stays as it is), plan_removals, and
# plan_others, which names the other packages that arrive or change version.
manager_rehearse() {
  plan_known=false plan_version='' plan_removals='' plan_others=''
  if ! provider_can_rehearse; then
    warn "dependencies were not checked, as $manager works them out only for root"
    return 0
  fi
  provider_rehearse
  set -- $?
  database_unchanged || return 1
  if [ "$1" != 0 ]; then
    provider_met_lock && return 1
    manager_fail package-unresolvable "$manager cannot $target_move $want_name${target_version:+ $target_version}. Mend the cause below first."
  fi
  plan_known=true
  # A package that leaves and arrives is only changing its version.
  manager_plan=$(provider_read_plan <"$scratch/output" | awk -v name="$want_name" '
    { own = $2 == name || (index(name, $2 ":") == 1 && !version) }
    $1 == "+" && !own && !($2 in arrives) && ++others <= 5 { named = named (named ? ", " : "") $2 " " $3 }
    $1 == "+" { arrives[$2]; if (own) version = $3 }
    $1 == "-" && !own && !($2 in leaves) { leaves[$2]; order[++count] = $2 }
    END {
      printf "%s", version
      for (i = 1; i <= count; i++) if (!(order[i] in arrives)) printf " %s", order[i]
      printf "|%s", named
      if (others > 5) printf " and %d more", others - 5
    }')
  plan_others=${manager_plan#*|}
  manager_plan=${manager_plan%%|*}
  plan_version=${manager_plan%% *}
  plan_removals=${manager_plan#"$plan_version"}
  plan_removals=${plan_removals# }
  plan_version=${plan_version#0:}
}

# Runs the transaction, which has no deadline: ending it half way is worse than any wait.
# Returns 1 if it met the lock; otherwise manager_trouble is empty or says what went wrong.
manager_transact() {
  provider_move detached
  manager_status=$?
  manager_keep_output <&8
  manager_trouble=
  provider_judge <&7
  exec 7<&- 8<&-
  [ -z "$manager_trouble" ] || ! provider_met_lock
}

# manager_sort_options FUNCTION: passes each of manager_options to FUNCTION with the word after it.
# FUNCTION returns 2 when it has used both.
manager_sort_options() {
  manager_sorter=$1
  # shellcheck disable=SC2086
  set -- $want_options
  while [ $# -gt 0 ]; do
    "$manager_sorter" "$1" "${2-}"
    if [ $? = 2 ] && [ $# -gt 1 ]; then shift; fi
    shift
  done
}

# manager_copy_cache FROM TO: copies what can be read of a cache, less its packages and locks.
# Keeping the dates lets a refresh skip what has not changed.
manager_copy_cache() (
  mkdir -p "$2"
  set +f
  for manager_entry in "$1"/*; do
    case ${manager_entry##*/} in packages | partial | auxfiles | lock | *.pid) continue ;; esac
    if [ -d "$manager_entry" ]; then
      manager_copy_cache "$manager_entry" "$2/${manager_entry##*/}"
    else
      cp -pL "$manager_entry" "$2/"
    fi
  done 2>/dev/null
)
