# Tells whether a watched path has changed since the service's latest start. Times are microseconds.
#
# A file's time comes from a clock that lags by up to a tick, and may be kept only to the second.
# So a change counts as made at the latest moment that it can have been, which loses no restart; and
# our own start waits for that moment to pass, so that the next run finds none owing.

WATCH_TICK=10000

# Reads lines of `SECONDS DATE TIME ZONE NAME`, and prints `MICROSECONDS NAME` of the newest.
watch_pick_newest() {
  awk '
    /Permission denied$/ { refused = $0 }
    $1 ~ /^[0-9]+$/ && $3 ~ /^[0-9][0-9]:/ {
      time = $1 * 1000000 + substr(substr($3, 10) "000000", 1, 6)
      if (time > newest) { newest = time; name = $0; sub(/^[^ ]+ [^ ]+ [^ ]+ /, "", name); sub(/^[-+][0-9]+ /, "", name) }
    }
    /^late$/ { refused = "it took too long to go through" }
    END { if (refused) print "!", refused; else if (newest) printf "%.0f %s\n", newest, name }'
}

# Sets watch_time (0 if there is nothing), watch_name and watch_roughly.
watch_read() {
  watch_time=0 watch_name='' watch_roughly=false
  each_line "$watched_paths" watch_read_path
}

# Both a link and what it leads to count, since either can be replaced; but not what lies in /proc,
# as /etc/mtab does, which is always new.
watch_read_path() {
  watch_proc=$(stat -L -c %d /proc/self 2>/dev/null)
  watch_found=$({
    within "$want_timeout" find -H "$1" -exec stat -c '%d|%Z %z %n' {} + -exec stat -L -c '%d|%Z %z %n' {} + 2>&1
    [ $? != "$TIMED_OUT" ] || printf '\nlate\n'
  } | sed -e "/^$watch_proc|/d" -e 's/^[0-9]*|//' | watch_pick_newest)
  case $watch_found in
    '')
      [ ! -e "$1" ] || watch_unreadable "$1" "find and stat gave no times"
      warn "$1 does not exist, so it is not watched; to notice a removal, watch its folder"
      return
      ;;
    !*) watch_unreadable "$1" "${watch_found#! }" ;;
  esac
  watch_latest=$((${watch_found%% *} + WATCH_TICK))
  case ${watch_found%% *} in *000000) watch_latest=$((watch_latest + 999999)) watch_roughly=true ;; esac
  [ "$watch_latest" -le "$watch_time" ] || watch_time=$watch_latest watch_name=${watch_found#* }
}

watch_unreadable() {
  fail watch-failed "Could not tell whether $1 has changed: $2. Add --run-as root, or watch less."
}

# Sets $reason if it has.
watch_has_changed() {
  [ -n "$watched_paths" ] || return 1
  watch_read
  provider_read_start
  [ "$watch_time" != 0 ] && [ "$watch_time" -ge "$started_at" ] || return 1
  reason="$watch_name has changed"
}

watch_let_clock_pass() {
  [ -n "$watched_paths" ] || return 0
  watch_read
  [ $((watch_time / 1000000 + 1)) -ge "$(date +%s)" ] || return 0
  provider_read_start
  if "$watch_roughly" || "$started_roughly"; then sleep 1; fi
  sleep 0.03 2>/dev/null || sleep 1
}

watch_warn_if_endless() {
  watch_reason=$reason
  if watch_has_changed; then
    warn "$watch_name is newer than this start, so the next run restarts $want_name again; if the service writes it, do not watch it"
  fi
  reason=$watch_reason
}
