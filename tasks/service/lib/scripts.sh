# The provider for /etc/init.d, under OpenRC or SysV init. ensure.sh describes the functions.

load volley/scratch.sh volley/locale.sh

OPENRC=/run/openrc
script=/etc/init.d/$want_name
script_mark=$CLAIMS/started.$want_name
service_id=$want_name service_masked=false service_stale=false service_is_job=false enabled_in_part=false

provider_read() {
  read_service "$want_name"
  [ "$service_manager" = openrc ] && [ "$service_state" != missing ] || return 0
  # An LSB script's own status knows nothing of these.
  for script_phase in starting stopping; do
    [ ! -L "$OPENRC/$script_phase/$want_name" ] || service_state=$script_phase service_detail="OpenRC is $script_phase it"
  done
  [ "$service_state" = running ] || return 0
  # It says `started` for as long as supervise-daemon goes on trying; and on Debian, whose
  # start-stop-daemon is dpkg's, also after a crash.
  script_option start_count
  case $script_value in '' | *[!0-9]*) ;; *) service_restarts=$script_value ;; esac
  script_option child_pid
  service_life=$script_value
  script_option pidfile
  { read -r script_value _ <"$script_value"; } 2>/dev/null
  if script_has_ended "$service_life"; then
    service_state=starting service_detail="supervised, auto-restart"
  elif script_has_ended "$script_value"; then
    service_state=failed service_detail="its process $script_value has ended"
  fi
}

# script_option NAME: sets script_value to what OpenRC has noted.
script_option() {
  script_value=
  { read -r script_value <"$OPENRC/options/$want_name/$1"; } 2>/dev/null
}

script_has_ended() {
  case $1 in '' | *[!0-9]*) return 1 ;; esac
  # Other users' processes can be hidden from all but root.
  [ -d /proc/1 ] && ! claim_identify "$1"
}

# Also sets script_links to the links that start it, and script_levels to OpenRC's runlevels that have one.
provider_read_enabled() {
  script_links='' script_levels=''
  set +f
  if [ "$service_manager" = openrc ]; then
    set -- /etc/runlevels/sysinit/"$want_name" /etc/runlevels/boot/"$want_name" /etc/runlevels/default/"$want_name"
  else
    set -- /etc/rc[S2-5].d/S[0-9][0-9]"$want_name" /etc/rc.d/rc[2-5].d/S[0-9][0-9]"$want_name"
  fi
  set -f
  for script_link; do
    [ -L "$script_link" ] || [ -e "$script_link" ] || continue
    script_level=${script_link%/*}
    script_links="$script_links $script_link" script_levels="$script_levels ${script_level##*/}"
  done
  enabled=false service_is_gone=false
  [ "$service_state" != missing ] || enabled=null service_is_gone=true
  enabled_by_remains=$service_is_gone
  [ -z "$script_links" ] || enabled=true
}

# No one keeps the time of a start, so it is told by what a start leaves behind, our own included.
# OpenRC's `started` comes only when the script has ended, and so is the last resort but the boot.
provider_read_start() {
  script_find_pid_file
  script_read_time "$OPENRC/starting/$want_name" ||
    script_read_time "$script_mark" "$OPENRC/daemons/$want_name" "$OPENRC/options/$want_name/child_pid" \
      "/var/run/$want_name.pid" "/var/run/$want_name/$want_name.pid" "/var/lock/subsys/$want_name" ${script_pid_file:+"$script_pid_file"} ||
    script_read_time "$OPENRC/started/$want_name" ||
    started_at=$(awk '$1 == "btime" { print $2 "000000" }' /proc/stat 2>/dev/null)
  started_at=${started_at:-0} started_roughly=false
  script_grain=$(stat -c %y /var/run/. 2>/dev/null)
  case $script_grain in *.000000*) started_roughly=true ;; esac
}

script_find_pid_file() {
  script_option pidfile
  script_pid_file=$script_value
  [ -n "$script_pid_file" ] || script_pid_file=$(sed -n 's/^[#[:space:]]*\(PIDFILE\|pidfile\)[=:] *["'\'']\{0,1\}\(\/[^"'\''$[:space:]]*\)["'\'']\{0,1\}$/\2/p' "$script" | head -n 1)
}

provider_read_process() {
  provider_start_files=$script
  for script_folder in conf.d default sysconfig; do
    provider_start_files=$provider_start_files$NEWLINE/etc/$script_folder/$want_name
  done
  script_find_pid_file
  for script_file in "$OPENRC/options/$want_name/child_pid" "$script_pid_file" "/var/run/$want_name.pid" "/var/run/$want_name/$want_name.pid"; do
    provider_pid=
    { read -r provider_pid _ <"$script_file"; } 2>/dev/null
    case $provider_pid in '' | *[!0-9]*) provider_pid= ;; *) break ;; esac
  done
  [ -z "$provider_pid" ] || reload_add_program "$provider_pid"
}

script_read_time() {
  started_at=$(stat -c '%Y %y %n' "$@" 2>/dev/null | watch_pick_newest)
  started_at=${started_at%% *}
  [ -n "$started_at" ]
}

provider_do() {
  case $1 in enable | disable) script_switch "$1"; return ;; esac
  scratch_open
  script_await_openrc || return
  # The start that it has waited for is the one that was wanted.
  case $1:$service_state in
    start:running | start:starting) return 0 ;;
    restart:stopped | restart:failed) set -- start ;;
  esac

  case $1 in *start) { true >"$script_mark.new"; } 2>/dev/null ;; *) rm -f "$script_mark.new" ;; esac
  if [ "$service_manager" != openrc ]; then
    script_run "$script" "$1"
  elif [ "$1" = start ]; then
    # OpenRC does not start what it believes to be started, nor stop what it believes to be stopped.
    [ ! -L "$OPENRC/started/$want_name" ] || within "$SERVICE_QUERY_SECONDS" rc-service "$want_name" zap >/dev/null 2>&1
    script_run rc-service "$want_name" start
  elif [ -L "$OPENRC/started/$want_name" ]; then
    script_run rc-service "$want_name" "$1"
  else
    script_run "$script" "$1"
  fi
  set -- $?
  if [ "$1" = 0 ]; then mv -f "$script_mark.new" "$script_mark" 2>/dev/null; else rm -f "$script_mark.new"; fi
  return "$1"
}

# OpenRC takes no order for a service until its script has ended.
script_await_openrc() {
  while [ -L "$OPENRC/starting/$want_name" ] || [ -L "$OPENRC/stopping/$want_name" ]; do
    change_has_time || return "$TIMED_OUT"
    pause
  done
  read_state
}

# The script gets a session of its own, so that neither it nor its daemon ends with the task, and
# the host's locale, but none of the task's variables or descriptors. The second setsid forks, as it
# leads a group; a background job would ignore SIGINT, and so would the daemon.
script_run() {
  have setsid || { provider_output="setsid is missing"; return 127; }
  read_host_locale
  # shellcheck disable=SC2016,SC2086
  setsid setsid env -i PATH="$PATH" $host_locale sh -c 'echo $$ >"$0/pid"; "$@"; echo $? >"$0/status"' "$scratch" "$@" \
    </dev/null >"$scratch/output" 2>&1 3>&- 4>&- 5>&- 6>&- 7>&- 8>&- 9>&-
  script_pid='' script_status=$TIMED_OUT
  until [ -s "$scratch/status" ]; do
    if [ -z "$script_pid" ] && [ -s "$scratch/pid" ]; then
      read -r script_pid <"$scratch/pid"
      claim_share "$script_pid"
    fi
    change_has_time || break
    sleep 0.05 2>/dev/null || sleep 1
  done
  [ ! -s "$scratch/status" ] || read -r script_status <"$scratch/status"
  provider_output=$(tail -c 4096 "$scratch/output")
  return "$script_status"
}

script_switch() {
  if "$service_is_gone"; then
    # shellcheck disable=SC2086
    set -- rm -f $script_links
  elif [ "$service_manager:$1" = openrc:enable ]; then
    set -- rc-update add "$want_name" default
  elif [ "$service_manager" = openrc ]; then
    # shellcheck disable=SC2086
    set -- rc-update delete "$want_name" $script_levels
  elif have update-rc.d; then
    # A script that has no links yet has none to switch.
    within "$SERVICE_QUERY_SECONDS" update-rc.d "$want_name" defaults >/dev/null 2>&1
    set -- update-rc.d "$want_name" "$1"
  elif ! have chkconfig; then
    provider_output="neither update-rc.d nor chkconfig is installed"
    return 127
  elif [ "$1" = enable ]; then
    set -- chkconfig "$want_name" on
  else
    set -- chkconfig "$want_name" off
  fi
  provider_output=$(within "$SERVICE_QUERY_SECONDS" "$@" 2>&1)
}

provider_refuse() { [ "$choose_move" != reload ] || reload_check_script "$script"; }

provider_check_dependents() { :; }

# What the script printed, and the daemon too if it has kept the script's output.
provider_log() {
  if [ -n "$scratch_root" ]; then tail -c 4096 "$scratch/output"; fi
}
