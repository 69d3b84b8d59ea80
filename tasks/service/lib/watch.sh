# Tells whether a watched path has changed since the service's latest start or reload. Times are
# microseconds.
#
# A file's time comes from a clock that lags by up to a tick, and may be kept only to the second.
# So a change counts as made at the latest moment that it can have been, which loses no restart; and
# our own start waits for that moment to pass, so that the next run finds none owing.

WATCH_TICK=10000
# The kernel follows no more than this, either.
WATCH_MOST_LINKS=40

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

# watch_resolve PATH: sets watch_real to where it leads, and watch_links to every link on the way, one
# a line. It does not enter /proc, where /etc/mtab leads, as all there is always new.
watch_resolve() {
  watch_real='' watch_links='' watch_rest=$1/ watch_hops=0
  while [ -n "$watch_rest" ]; do
    watch_part=${watch_rest%%/*} watch_rest=${watch_rest#*/}
    case $watch_part in
      '' | .) continue ;;
      ..) watch_real=${watch_real%/*}; continue ;;
    esac
    if [ "$watch_real" = /proc ] || [ "$watch_hops" = "$WATCH_MOST_LINKS" ]; then
      return
    elif [ -L "$watch_real/$watch_part" ]; then
      watch_links=$watch_links$watch_real/$watch_part$NEWLINE watch_hops=$((watch_hops + 1))
      watch_rest=$(readlink "$watch_real/$watch_part")/$watch_rest
      case $watch_rest in /*) watch_real= ;; esac
    else
      watch_real=$watch_real/$watch_part
    fi
  done
}

# watch_follow_inner_links FOLDER [WITH_ENDS]: prints the links on the way from each link in it, and
# perhaps where each leads.
watch_follow_inner_links() {
  [ -d "$1" ] || return 0
  within "$want_timeout" find -H "$1" -type l 2>/dev/null | while IFS= read -r watch_link; do
    watch_resolve "$watch_link"
    printf '%s' "$watch_links${2:+$watch_real$NEWLINE}"
  done
}

# What a path leads to counts, and so does every link on the way, since any of them can be replaced.
watch_read_path() {
  watch_proc=$(stat -L -c %d /proc/self 2>/dev/null)
  watch_resolve "$1"
  watch_links=$watch_links$(watch_follow_inner_links "$1")
  watch_found=$({
    [ -z "$watch_links" ] || printf '%s' "$watch_links" | tr '\n' '\000' | xargs -0 stat -c '%d|%Z %z %n' 2>&1
    within "$want_timeout" find -H "$1" -exec stat -c '%d|%Z %z %n' {} + -exec stat -L -c '%d|%Z %z %n' {} + 2>&1
    [ $? != "$TIMED_OUT" ] || printf '\nlate\n'
  } | sed -e "/^$watch_proc|/d" -e 's/^[0-9]*|//' | watch_pick_newest)
  case $watch_found in !*) watch_unreadable "$1" "${watch_found#! }" ;; esac
  if [ ! -e "$1" ]; then
    warn "$1 does not exist, so it is not watched; to notice a removal, watch its folder"
  elif [ -z "$watch_found" ]; then
    watch_unreadable "$1" "find and stat gave no times"
  fi
  [ -n "$watch_found" ] || return 0
  watch_latest=$((${watch_found%% *} + WATCH_TICK))
  case ${watch_found%% *} in *000000) watch_latest=$((watch_latest + 999999)) watch_roughly=true ;; esac
  [ "$watch_latest" -le "$watch_time" ] || watch_time=$watch_latest watch_name=${watch_found#* }
}

watch_unreadable() {
  fail watch-failed "Could not tell whether $1 has changed: $2. Add --run-as root, or watch less."
}

# watch_select PATH: prints those of the paths on its input, one a line, that watching PATH covers.
watch_select() {
  watch_resolve "$1"
  watch_tree=$watch_real watch_folder=none
  watch_singles=$NEWLINE$watch_links$(watch_follow_inner_links "$1" with_ends)$NEWLINE
  while IFS= read -r watch_candidate; do
    case $watch_candidate in /*) ;; *) continue ;; esac
    if [ "${watch_candidate%/*}" != "$watch_folder" ]; then
      watch_folder=${watch_candidate%/*}
      watch_resolve "$watch_folder"
    fi
    case $watch_real/${watch_candidate##*/}/ in "$watch_tree"/*) ;; *)
      case $watch_singles in *"$NEWLINE$watch_real/${watch_candidate##*/}$NEWLINE"*) ;; *) continue ;; esac ;;
    esac
    printf '%s\n' "${watch_candidate%/}"
  done
}

# watch_has_changed [NOTE]: sets $reason if it has. NOTE is a file whose time is that of a reload.
watch_has_changed() {
  [ -n "$watched_paths" ] || return 1
  watch_would_change && return
  watch_read
  provider_read_start
  [ "$watch_time" != 0 ] && [ "$watch_time" -ge "$started_at" ] || return 1
  if [ -e "${1-}" ]; then
    watch_noted=$(stat -c '%Y %y %n' "$1" 2>/dev/null | watch_pick_newest)
    [ -z "$watch_noted" ] || [ "$watch_time" -ge "${watch_noted%% *}" ] || return 1
  fi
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

# watch_warn_if_endless start|reload [NOTE]
watch_warn_if_endless() {
  watch_reason=$reason
  if watch_has_changed "${2-}"; then
    warn "$watch_name is newer than this $1, so the next run ${want_on_change:-restart}s $want_name again; if the service writes it, do not watch it"
  fi
  reason=$watch_reason
}
