# Runs a command that must reach its end whatever becomes of the task, its folder or its connection.

load volley/locale.sh

# detached PROGRAM ARG...: waits for the program and returns its status. It sets `changed`, which
# is what a task that is stopped meanwhile must report; the caller corrects that once it has looked.
#
# The scratch folder passes to the worker, which removes it, so the output is left open for
# reading instead: on descriptors 7 and 8, for two passes over it.
detached() {
  { cp "$PT__installdir/volley/tasks/lib/worker.sh" "$scratch/worker.sh" && true >"$scratch/worker.log"; } 2>/dev/null ||
    fail tmpdir-failed "Could not write to $scratch_root. Make room there, or set TMPDIR."
  exec 7<"$scratch/worker.log" 8<"$scratch/worker.log"

  set -- /bin/sh "$scratch/worker.sh" "$scratch_root" "$@"
  # logind can be set to kill a login's whole cgroup when the connection is lost.
  if [ -d /run/systemd/system ] && within 10 systemd-run --scope --quiet true >/dev/null 2>&1; then
    set -- systemd-run --scope --quiet --description='Volley transaction' "$@"
  fi

  changed=true
  # In the foreground, for two reasons: a background job ignores SIGINT and so would all that it
  # starts, and the shell holds back its traps, and with them clean_up, until the worker has ended.
  # The subshell leads no process group, so setsid need not fork and the status is the worker's.
  (
    for detach_name in $(env | sed -n 's/^\(PT_[A-Za-z0-9_]*\)=.*/\1/p'); do
      unset "$detach_name"
    done
    use_host_locale
    # This keeps the messages that the caller reads in English, and leaves the locale as it is.
    export LANGUAGE=C
    exec setsid "$@" </dev/null >>"$scratch/worker.log" 2>&1 3>&- 4>&- 5>&- 6>&- 7<&- 8<&- 9>&-
  )
}
