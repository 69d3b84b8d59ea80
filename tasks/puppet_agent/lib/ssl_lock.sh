# Gets `puppet ssl bootstrap` past ssl.lock. The lock is only read here: Puppet takes it, and Puppet
# clears one whose holder has ended.

load volley/detach.sh volley/locks.sh volley/services.sh puppet_agent/control.sh

# A service that holds the lock only to talk to the CA gets this long to finish, in seconds.
SSL_LOCK_GRACE=10

ssl_lock_paused=false

# Leaves puppet_status empty if ssl_lock_is_needless, the caller's, succeeds while the lock is held.
ssl_lock_bootstrap() {
  set -- "$program" ssl bootstrap --waitforcert=0 --waitforlock=0 --color=false
  read_clock
  ssl_lock_grace_ends=$((now + (lock_timeout < SSL_LOCK_GRACE ? lock_timeout : SSL_LOCK_GRACE) * 100))
  while :; do
    puppet_status='' ssl_lock_last_try=false
    checks_may_wait "$lock_timeout" || ssl_lock_last_try=true
    if ! ssl_lock_held "$ssl_lock"; then
      puppet_call "$@"
    elif ssl_lock_is_needless; then
      return 0
    elif [ "$now" -ge "$ssl_lock_grace_ends" ] && ! "$ssl_lock_paused" && ssl_lock_holder_is_idle_service; then
      ssl_lock_pause_service "$@"
    fi
    # Another process can take the lock between our look and Puppet's.
    case $puppet_status:$puppet_output in
      :* | *"Another puppet instance is already running"*) ;;
      *) return 0 ;;
    esac
    if "$ssl_lock_last_try"; then ssl_lock_give_up; fi
    pause
  done
}

# ssl_lock_held FILE: sets lock_pid and lock_holder. Any live process counts, unless it is no Puppet
# and began after the file was written: then it merely has the id of a holder that is gone.
ssl_lock_held() {
  lock_in_pid_file "$1" || return 1
  case $lock_holder in puppet* | ruby*) return 0 ;; esac
  awk -v written="$(stat -c %Y "$1" 2>/dev/null)" '
    $1 == "btime" { boot = $2 }
    FILENAME != "/proc/stat" { sub(/.*\) /, ""); exit !(boot + $20 / 100 <= written + 2) }
  ' /proc/stat "/proc/$lock_pid/stat" 2>/dev/null
}

ssl_lock_holder_is_idle_service() {
  [ "$(control_process puppet)" = "$lock_pid" ] && ! ssl_lock_held "$run_lock"
}

# A worker does this, so that the service comes back whatever becomes of the task.
ssl_lock_pause_service() {
  (cd "$PT__installdir" &&
    cp puppet_agent/tasks/lib/pause.sh puppet_agent/tasks/lib/control.sh volley/tasks/lib/deadline.sh "$scratch") 2>/dev/null ||
    fail tmpdir-failed "Could not write to $scratch_root. Make room there, or set TMPDIR."
  ssl_lock_paused=true
  detached /bin/sh "$scratch/pause.sh" "$PUPPET_SECONDS" "$@"
  set -- $?
  scratch_open
  cat <&7 >"$scratch/output"
  exec 7<&- 8<&-
  puppet_keep "$1"
  [ "$1" != 125 ] ||
    puppet_fail service-failed "The service puppet holds $ssl_lock, and could not be stopped. See below why, and check that it runs."
}

ssl_lock_check_restored() {
  "$ssl_lock_paused" || return 0
  read_service puppet
  [ "$service_state" = running ] ||
    fail service-failed "The service puppet was stopped because it held $ssl_lock, and is $service_state ($service_detail) after its start. Read its log, and start it."
  warn "the service puppet held $ssl_lock while it was idle, so it was stopped and started again"
}

ssl_lock_give_up() {
  ssl_lock_check_restored
  ssl_lock_advice='Let it finish, or raise lock_timeout.'
  if ssl_lock_held "$run_lock"; then ssl_lock_advice="$lock_holder is applying a catalog, so nothing was stopped. $ssl_lock_advice"; fi
  if ssl_lock_held "$ssl_lock"; then detail pid "$lock_pid"; else lock_holder='Another Puppet process'; fi
  detail_text lock "$ssl_lock"
  fail lock-held "$lock_holder still holds $ssl_lock after $lock_timeout s. $ssl_lock_advice"
}
