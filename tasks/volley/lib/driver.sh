# The driver: brings one thing on the target to the wanted state. docs/internals/adding-a-task.md is its guide.
#
# A task supplies these functions, each with its own name in front, as in `file_observe`:
#   observe      reads the state into variables. It sets in_flux=true if another run's unfinished
#                change makes what it saw worthless.
#   compare      only judges: it refuses with `fail`, or calls `settled`, or `intend` and `expect`.
#                By then one of the two has set `claim` to the name that guards the change.
#   apply        makes the change, and sets `changed` as soon as anything has changed
# It may also supply these:
#   check        runs the preflight checks that a change needs
#   prepare      does slow work that compare needs, such as a download, before the claim is taken
#   is_locked    succeeds while anything but the claim is in the way, as claim_held does
#   unverified   fails in its own words; it is given the variable that is not as expected
# prepare and apply return 1 to start over, if another process got in the way before any change.
#
# A dry run is a real run up to apply, less the claim. It reports what was expected, and a real run
# fails unless it observes just that afterwards, so the two cannot report different states.

# converge TASK SECONDS: returns with a sentence in $outcome, or ends the task with an error. It
# waits for other processes for that long in all.
converge() {
  driver_task=$1 driver_seconds=$2
  until driver_attempt; do
    claim_release
    load volley/checks.sh
    checks_may_wait "$driver_seconds" || driver_give_up
    pause
  done
  claim_release
}

# settled SENTENCE: nothing differs.
settled() { driver_differs=false outcome=$1; }

# intend INFINITIVE PAST: something differs, and this tells of the change, as in `stop shop` and
# `stopped shop`. What was expected before no longer is.
intend() { driver_differs=true driver_intent=$1 outcome=$2 driver_expected=''; }

# expect VARIABLE VALUE [OTHER...]: observe is to find that value after the change. The others are
# accepted too, where the target has a choice that cannot be foreseen. No value may hold a `|`.
expect() {
  for driver_word; do driver_expected="$driver_expected$driver_word|"; done
  driver_expected=$driver_expected$NEWLINE
}

# `prepared` and `applied` tell the task's functions how far this attempt has come.
driver_attempt() {
  prepared=false applied=false
  driver_judge || return 1
  # What is already right needs no preflight, privilege or claim.
  "$driver_differs" || return 0

  load volley/checks.sh volley/claims.sh
  driver_preflight
  if have "${driver_task}_prepare"; then
    "${driver_task}_prepare" || return 1
    prepared=true
    "${driver_task}_compare"
    "$driver_differs" || return 0
    driver_preflight
  fi
  if ! dry_run && [ "$checks_failures" = 0 ]; then claim_take "$claim" "$driver_intent" || return 1; fi

  # Another run may have done the work meanwhile, and a failed check is then of no account.
  driver_judge || return 1
  "$driver_differs" || return 0
  checks_enforce
  if dry_run; then
    each_line "$driver_expected" driver_predict
    outcome="would $driver_intent"
  else
    "${driver_task}_apply" || return 1
    applied=true
    "${driver_task}_observe"
    each_line "$driver_expected" driver_verify
  fi
  changed=true
}

driver_judge() {
  in_flux=false
  "${driver_task}_observe"
  ! "$in_flux" || return 1
  "${driver_task}_compare"
  return 0
}

# driver_call FUNCTION ARG...: calls one that the task need not have.
driver_call() {
  driver_function=${driver_task}_$1
  shift
  have "$driver_function" && "$driver_function" "$@"
}

driver_preflight() { checks_run driver_checks "$driver_seconds" driver_is_locked; }

driver_checks() { driver_call check; }

driver_is_locked() { claim_held "$claim" || driver_call is_locked; }

driver_give_up() {
  load volley/claims.sh
  checks_run driver_checks
  driver_is_locked || lock_holder="another process" lock_file=$lock_name
  check_still_locked "$driver_seconds"
  checks_enforce
}

driver_predict() {
  driver_values=${1#*|}
  eval "${1%%|*}=\${driver_values%%|*}"
}

driver_verify() {
  driver_value=
  eval "driver_value=\$${1%%|*}"
  driver_values=${1#*|}
  case "|$driver_values" in *"|$driver_value|"*) return ;; esac
  driver_call unverified "${1%%|*}"
  fail verify-failed "It seemed possible to $driver_intent, but ${1%%|*} is now '$driver_value', not '${driver_values%%|*}'. Find out what else changes it."
}
