# Calls the package manager: deadlines, captured output, and telling its lock from its failures.
#
# apt.sh, dnf.sh and zypper.sh each give a provider. Its functions run the manager through
# manager_call, with the options that options.sh has sorted.
#   provider_open PRIVATE    prepares; if PRIVATE is true, later calls write only to the scratch folder
#   provider_refresh         updates the lists; fails if any repository did not answer
#   provider_add_listed      adds to $listed_names the words with which to ask for the package
#   provider_list [hidden]   asks for the versions of $listed_names; with the word, for excluded ones too
#   provider_read_list       prints the package's `ARCH VERSION` lines, from that call's output on stdin
#   provider_vouch           has it take target_file, an rpm, whatever its signature; see signature.sh
#   provider_can_rehearse    whether this user may
#   provider_rehearse        works out the target_* move without making it; fails if it cannot be made
#   provider_read_plan       prints `+ PACKAGE VERSION HOW` and `- PACKAGE [VERSION]` lines, from that call's
#                            output. PACKAGE is a name with its architecture, which apt gives only if
#                            foreign. HOW is beside, downgrade or replace, for any version that is there.
#   provider_download        fetches the move's files, and installs nothing
#   provider_move            makes the move, through `detached`
#   provider_judge           sets manager_trouble if it went wrong; may read the whole log on stdin
#   provider_met_lock        whether the last call failed on another process's lock
#
# A move is target_move for target_file and for target_packages, which are NAME/ARCH/VERSION words
# whose last two parts may be empty. If target_is_everything is true, it is an upgrade of all instead.
# target_marked has a NAME/ARCH word for each installed copy that is to keep its mark as a dependency.

load package/options.sh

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
  manager_stale='' manager_is_fresh=false
  target_packages='' target_marked='' target_is_everything=false
  mkdir -m 1777 "$scratch_root/tmp"
  options_sort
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
  "$options_allow_refresh" || return 0
  if "$manager_private"; then manager_seconds=$MANAGER_PRIVATE_REFRESH_SECONDS; fi
  if provider_refresh; then
    manager_is_fresh=true
  else
    provider_met_lock && return 1
    manager_stale=$(printf '%s\n' "$manager_output" | awk '
      NF { last = $0 }
      !first && /^(E: |W: Failed|Error: |Failed to download|failure: |.*repomd.xml: .Errno|Repository .* is invalid)/ { first = $0 }
      END { print substr(first ? first : last, 1, 300) }')
    manager_stale=${manager_stale:-status $manager_status}
  fi
  manager_seconds=$MANAGER_SECONDS
}

# manager_list SUBJECT: asks for the versions of $listed_names.
manager_list() {
  provider_list && return
  provider_met_lock && return 1
  manager_fail repository-failed "$manager could not list the versions of $1. Fix the cause below first."
}

# Prints the package's ARCH/VERSION words, from the output of such a call on stdin.
manager_read_offers() {
  provider_read_list | awk '{ sub(/^0:/, "", $2) } !seen[$0]++ { printf "%s%s/%s", count++ ? " " : "", $1, $2 }'
}

# manager_download SUBJECT
manager_download() {
  manager_seconds=$DOWNLOAD_SECONDS
  provider_download && return
  provider_met_lock && return 1
  manager_fail repository-failed "$manager's cached lists offer what it needs to $target_move $1, but it could not fetch that. Fix the repository, or give a source."
}

# Runs the transaction, which has no deadline: ending it half way is worse than any wait.
# Returns 1 if it met the lock; otherwise manager_trouble is empty or says what went wrong.
manager_transact() {
  provider_move
  manager_status=$?
  manager_keep_output <&8
  manager_trouble=
  provider_judge <&7
  exec 7<&- 8<&-
  [ -z "$manager_trouble" ] || ! provider_met_lock
}

# manager_detach WORKER ARG...: runs that script as the transaction. It is copied first, since the
# task's own folder goes when the connection does.
manager_detach() {
  cp "$1" "$scratch/transaction.sh" 2>/dev/null ||
    fail tmpdir-failed "Could not write to $scratch_root. Make room there, or set TMPDIR."
  shift
  detached /bin/sh "$scratch/transaction.sh" "$@"
}

# manager_link_packages FROM TO: lets a private cache see the packages that the system's has fetched.
manager_link_packages() {
  "$manager_private" || return 0
  find "$1" -type f -name "*.$ARCHIVE_TYPE" | while read -r manager_file; do
    manager_link=$2${manager_file#"$1"}
    mkdir -p "${manager_link%/*}" && ln -s "$manager_file" "$manager_link"
  done
} 2>/dev/null

# manager_copy_cache FROM TO: copies what can be read of a cache, less its packages and locks.
# Keeping the dates lets a refresh skip what has not changed.
manager_copy_cache() (
  manager_from=$1 manager_to=$2
  [ -d "$manager_to" ] || mkdir -p "$manager_to"
  set +f
  set --
  for manager_entry in "$manager_from"/*; do
    case ${manager_entry##*/} in packages | partial | auxfiles | lock | *.pid) continue ;; esac
    if [ -d "$manager_entry" ]; then
      manager_copy_cache "$manager_entry" "$manager_to/${manager_entry##*/}" 2>/dev/null
    elif [ -e "$manager_entry" ]; then
      set -- "$@" "$manager_entry"
    fi
  done
  [ $# = 0 ] || cp -pL "$@" "$manager_to/" 2>/dev/null
)
