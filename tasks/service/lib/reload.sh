# Chooses between a reload and a restart, and carries a reload out.
#
# A reload leaves the service's start time as it is, so the task notes it in a file of its own, whose
# time is that just before the reload was asked for. The note is made as a draft, and takes effect
# only once the reload has been verified. One that failed or was cut off is therefore still owed.

# How long a master process may take to start new workers, beside thrice the time of the command.
WORKER_SECONDS=10

# Sets reload_note. It goes with the next boot, like the processes that it tells of.
reload_find_note() { reload_note=$CLAIMS/reloaded.$service_id; }

# For on_change=reload: sets choose_move and $reason if there is something to take up.
reload_choose_for_watch() {
  reload_find_note
  if reload_needs_restart watched; then
    choose_move=restart reason="$reason, which a reload would not take up"
  elif watch_has_changed "$reload_note"; then
    reload_or_restart
  elif [ "$service_manager" != systemd ] && [ -e "$reload_note.draft" ]; then
    # A script's start is told by its pid file, which a reload may have renewed before it failed.
    reason="its last reload did not finish"
    reload_or_restart
  fi
}

# Only what is up can be reloaded. What is half up has to start afresh to read its files.
reload_or_restart() {
  choose_move=reload
  [ "$service_state:$service_is_split" != running:false ] || return 0
  choose_move=restart reason="${reason:+$reason and }it is not up to be reloaded"
}

# reload_needs_restart watched|all: sets $reason if one of the files that only a start reads has
# changed since the latest. With `watched`, only those count that the request watches.
reload_needs_restart() {
  provider_read_process
  reload_files=$provider_start_files
  if [ "$1" = watched ]; then
    reload_files=$(each_line "$watched_paths" reload_print_watched_start_files)
  fi
  reload_all_watched=$watched_paths watched_paths=$reload_files reload_status=0
  if ! watch_would_change; then
    watched_paths=$(each_line "$reload_files" reload_print_if_comparable)
    watch_has_changed || reload_status=1
  fi
  watched_paths=$reload_all_watched
  return "$reload_status"
}

reload_print_watched_start_files() {
  # All that is among systemd's units counts, even a drop-in that systemd has yet to hear of.
  case $1/ in */systemd/system/*) printf '%s\n' "$1" ;; esac
  printf '%s\n' "$provider_start_files" | watch_select "$1"
}

# nginx and haproxy can switch to a new program without a start, so the one that runs is up to date
# whatever its time.
reload_print_if_comparable() {
  # shellcheck disable=SC3013
  [ ! -e "$1" ] || [ "$1" -ef "/proc/${provider_pid:-0}/exe" ] || printf '%s\n' "$1"
}

# reload_add_program PID: adds the program that a process runs to provider_start_files.
reload_add_program() {
  reload_program=$(readlink "/proc/$1/exe" 2>/dev/null) || return 0
  provider_start_files=$provider_start_files$NEWLINE${reload_program% (deleted)}
}

# reload_refuse REASON
reload_refuse() {
  reload_advice='action=restart'
  [ "$want_action" = reload ] || reload_advice='on_change=restart'
  fail service-cannot-reload "$want_name cannot be reloaded, as $1. It was left as it is; if it may be restarted, use $reload_advice."
}

# reload_check_script FILE: refuses an init script that has no reload of its own. It is told by the
# text, since many a script answers an unknown word with success, and `reload` with a restart.
reload_check_script() {
  case $(awk '
    /^[ \t]*#/ && NR > 1 { next }
    /openrc-run|runscript|init-d-script|rc\.common/ { has_framework = 1 }
    /^[ \t]*((do_)?reload(_service)? *\(\)|alias +do_reload=|RELOAD_SIGNAL=)/ { has_function = 1 }
    /[)]/ {
      label = "|" substr($0, 1, index($0, ")") - 1) "|"
      gsub(/[ \t("\047]/, "", label)
      if (!index(label, "|reload|")) next
      # A case for every action passes the word on to a program that tells them apart.
      is_general = index(label, "|start|") && index(label, "|stop|")
      if (!is_general && (/[^-_a-z]restart/ || /^restart/)) restarts = 1; else has_case = 1
    }
    END { print (has_case || has_framework && has_function ? "reloads" : restarts ? "restarts" : "lacks") }' "$1" 2>/dev/null) in
    restarts) reload_refuse "$1 would restart it" ;;
    lacks) reload_refuse "$1 has no action reload" ;;
  esac
}

# Names a restart that is due, and that nothing has asked for.
reload_warn_of_due_restart() {
  reload_reason=$reason
  if reload_needs_restart all; then
    warn "$reason, which a reload does not take up; restart $want_name for that, or watch the file"
  fi
  reason=$reload_reason
}

change_reload() {
  watch_let_clock_pass
  reload_find_note
  { true >"$reload_note.draft"; } 2>/dev/null
  provider_read_process
  reload_read_workers
  reload_old_workers=$reload_workers
  read_clock
  reload_sent_at=$now
  change_send reload
  [ "$change_status" = 0 ] || change_refused reload
  reload_await_workers
  if [ "$service_state:$service_life" != "$change_found" ] || ! stays_up "$STEADY_SECONDS"; then change_died reload; fi
  reload_has_new_worker || reload_was_ignored
  mv -f "$reload_note.draft" "$reload_note" 2>/dev/null ||
    warn "$CLAIMS cannot be written, so the next run does not know of this reload"
  watch_warn_if_endless reload "$reload_note"
}

# A start has read all that a reload was owed for.
reload_forget_draft() {
  reload_find_note
  [ ! -e "$reload_note.draft" ] || rm -f "$reload_note.draft"
}

# The reload command of nginx and haproxy only signals their master process. If that then cannot use
# the configuration, as when a port is taken, it keeps the old one and the command has still
# succeeded. The proof that it has been taken up is a new worker.
reload_read_workers() {
  reload_workers='' reload_master=''
  { read -r reload_master <"/proc/${provider_pid:-0}/comm"; } 2>/dev/null
  case $reload_master in nginx | haproxy) ;; *) return 0 ;; esac
  set +f
  reload_workers=$(grep -ls "^PPid:.$provider_pid\$" /proc/[0-9]*/status)
  set -f
}

# It also succeeds for a service that has no such workers, or has a new master.
reload_has_new_worker() {
  [ -n "$reload_old_workers" ] && claim_identify "$provider_pid" || return 0
  reload_read_workers
  for reload_worker in $reload_workers; do
    case $reload_old_workers in *"$reload_worker"*) ;; *) return 0 ;; esac
  done
  return 1
}

reload_await_workers() {
  read_clock
  reload_ends=$((now + (now - reload_sent_at) * 3 + WORKER_SECONDS * 100))
  until reload_has_new_worker; do
    if ! change_has_time || [ "$now" -ge "$reload_ends" ]; then reload_was_ignored; fi
    pause
  done
}

reload_was_ignored() {
  service_fail service-failed "Could not reload $want_name: $reload_master has started no new worker, so it still has its old configuration. Its own error log says why; often a port is taken."
}
