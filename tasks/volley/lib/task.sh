# What every built-in task loads first: a known environment, and the one JSON object it prints.
#
# A task ends through `succeed` or `fail`, called from its main shell and never from a subshell.
# POSIX has no local variables, so each file prefixes its own. Functions hand back values in
# variables, which saves a fork and lets them call `fail`.

# Globbing is off throughout, so that splitting a list into words never consults the disk.
set -uf
umask 022
login_lc_all=${LC_ALL-}
export LC_ALL=C
# Python, and so dnf, obeys this even in the C locale.
unset LANGUAGE
export PATH="${PATH:+$PATH:}/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# The runner may remove the folder that the task was started in.
cd / || exit 1

NEWLINE='
'

task_loaded=' '

# load MODULE/FILE...: runs each library that has not been run yet. Volley sends a built-in task
# the libraries that it names, in this form or by their whole path, so a name is never computed.
load() {
  for task_library; do
    case $task_loaded in *" $task_library "*) continue ;; esac
    task_loaded="$task_loaded$task_library "
    # shellcheck source=/dev/null
    . "$PT__installdir/${task_library%%/*}/tasks/lib/${task_library#*/}"
  done
}

load volley/json.sh

changed=false
task_fields=
task_details=
task_warnings=
task_answered=false

dry_run() { [ "${PT__noop-}" = true ]; }

have() { command -v "$1" >/dev/null 2>&1; }

# each_line TEXT COMMAND...: runs COMMAND once for each line of TEXT that is not empty.
# COMMAND may not call each_line itself.
each_line() {
  task_lines=$1$NEWLINE
  shift
  while [ -n "$task_lines" ]; do
    task_line=${task_lines%%"$NEWLINE"*}
    task_lines=${task_lines#*"$NEWLINE"}
    [ -z "$task_line" ] || "$@" "$task_line"
  done
}

# field KEY JSON, detail KEY JSON: add a member to the result, or to its error's details.
field() { task_fields="$task_fields,\"$1\":$2"; }
detail() { task_details="$task_details,\"$1\":$2"; }

# field_text KEY TEXT, detail_text KEY TEXT: the same for text, where the empty text is null.
field_text() { json_optional "$2"; field "$1" "$json"; }
detail_text() { json_optional "$2"; detail "$1" "$json"; }

warn() {
  json_string "$1"
  case $task_warnings, in
    *",$json,"*) ;;
    *) task_warnings=$task_warnings,$json ;;
  esac
}

# A task redefines this to add the fields that it reports on success and on failure alike.
report_state() { :; }

# A task redefines this to add the fields that it reports even when it is stopped.
report_abort() { :; }

# Redefined by scratch.sh.
clean_up() { :; }

# Redefined by claims.sh.
claim_release() { :; }

# succeed SENTENCE
succeed() {
  field_text _output "$1"
  task_answer 0
}

# fail KIND MESSAGE
fail() {
  json_string "$2"
  field _error "{\"kind\":\"volley/$1\",\"msg\":$json,\"details\":{${task_details#,}}}"
  task_answer 1
}

task_answer() {
  report_state
  [ -z "$task_warnings" ] || field warnings "[${task_warnings#,}]"
  task_answered=true
  printf '{"changed":%s%s}\n' "$changed" "$task_fields"
  exit "$1"
}

task_exit() {
  trap '' HUP INT TERM PIPE
  claim_release
  clean_up
  "$task_answered" && return
  task_fields=
  report_abort
  printf '{"changed":%s%s,"_error":{"kind":"volley/task-aborted","msg":"%s","details":{}}}\n' \
    "$changed" "$task_fields" 'The task was stopped before it had an answer. Run it again to see where things stand.'
  exit 1
}

trap task_exit EXIT
trap 'exit 1' HUP INT TERM PIPE
