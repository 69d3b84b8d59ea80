# Our own locks, which keep two runs from changing one thing at once.
#
# A claim is a link NAME=PID.START in $CLAIMS, whose text describes its holder. A run makes its own
# link and then looks for rivals, so of two that overlap at least one sees the other and withdraws.
# A link counts only while that very process lives, and no other can have its name, so a dead
# holder's is removed without a race. Not every BusyBox has flock, and a daemon would inherit it.

CLAIMS=/run/volley
[ -d /run ] || CLAIMS=/var/run/volley
claim_link=
claim_own=

# claim_identify PID: sets claim_identity, or fails if the process has ended.
claim_identify() {
  claim_identity=$1.0
  if [ ! -r /proc/self/stat ]; then
    kill -0 "$1" 2>/dev/null
    return
  fi
  { read -r claim_stat <"/proc/$1/stat"; } 2>/dev/null || return 1
  # shellcheck disable=SC2086
  set -- "$1" ${claim_stat##*) }
  claim_identity=$1.${21-}
  [ "${2-Z}" != Z ]
}

# claim_held NAME: succeeds if another run holds it, setting lock_file and lock_holder. In any case
# it sets lock_name, to say what is free.
claim_held() {
  lock_file=$CLAIMS/$1 lock_name=$CLAIMS/$1
  set +f
  set -- "$lock_file"=*
  set -f
  for claim_entry; do
    if [ ! -L "$claim_entry" ] || [ "$claim_entry" = "$claim_link" ]; then continue; fi
    lock_pid=${claim_entry##*=}
    lock_pid=${lock_pid%.*}
    if claim_identify "$lock_pid" && [ "$claim_identity" = "${claim_entry##*=}" ]; then
      lock_holder="$(readlink "$claim_entry" || echo another run) (pid $lock_pid)"
      return 0
    fi
    [ -z "$claim_link" ] || rm -f "$claim_entry"
  done
  return 1
}

# claim_take NAME DOING: fails, as claim_held succeeds, if another run has it. It does not wait.
# A task holds one claim at a time, until claim_release or its end.
claim_take() {
  claim_held "$1" && return 1
  claim_identify $$
  claim_link=$CLAIMS/$1=$claim_identity
  claim_from=${SSH_CONNECTION-}
  claim_own="${SUDO_USER:-$(id -un 2>/dev/null || id -u)}'s run${claim_from:+ from ${claim_from%% *}} to $2"
  if ! { mkdir -p "$CLAIMS" && ln -s "$claim_own" "$claim_link"; } 2>/dev/null; then
    claim_link=
    # Only root has claims: a folder that every user could write would let any of them block root.
    [ "$(id -u)" != 0 ] || warn "$CLAIMS cannot be written, so nothing kept another run from making a change at the same time"
    return 0
  fi
  claim_held "$1" || return 0
  claim_release
  # Two that have both withdrawn must not come back in step.
  sleep "0.0$(($$ % 10))" 2>/dev/null
  return 1
}

# claim_share PID: the claim also lasts for as long as that process, which may outlive the task.
claim_share() {
  [ -n "$claim_link" ] && claim_identify "$1" || return 0
  ln -s "$claim_own" "${claim_link%=*}=$claim_identity" 2>/dev/null
}

claim_release() {
  [ -n "$claim_link" ] || return 0
  # This sweeps up after the processes that shared it.
  claim_name=${claim_link##*/}
  (claim_held "${claim_name%=*}")
  rm -f "$claim_link"
  claim_link=
}
