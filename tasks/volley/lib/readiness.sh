# The preflight checks of free space and of stopped services.

load volley/checks.sh volley/services.sh

checks_services_may_be_missing=false

# check_disk MEGABYTES PATH: a path that does not exist yet is judged by its nearest parent, and a
# file system is reported once.
check_disk() {
  find_deadline_tool
  checks_path=$2
  until [ -e "${checks_path:=/}" ]; do checks_path=${checks_path%/*}; done
  [ "$checks_path" = "$2" ] || warn "$2 does not exist, so the space under $checks_path was checked"
  # Device and mount point can hold spaces, so the columns are counted from the percentage.
  checks_answer=$(within 30 df -Pk "$checks_path" 2>/dev/null | awk '
    NR > 1 && match($0, / [0-9]+ +([0-9]+%|-) +\//) {
      split(substr($0, RSTART), column, " ")
      printf "%.0f %s\n", int(column[1] / 1024), substr($0, RSTART + RLENGTH - 1)
    }')
  # BusyBox's df needs the mount point, which a chroot hides.
  if [ -z "$checks_answer" ]; then
    checks_answer=$(within 5 stat -f -c '%a %S' "$checks_path" 2>/dev/null |
      awk '/^[0-9]+ [0-9]+$/ { printf "%.0f", int($1 * $2 / 1048576) }')
    checks_answer=${checks_answer:+$checks_answer $checks_path}
  fi
  if [ -z "$checks_answer" ]; then
    check_failed disk "df did not tell the free space of $2; check that its file system responds"
    return
  fi
  checks_free=${checks_answer%% *}
  checks_mount=${checks_answer#* }
  case $checks_mounts in *"$NEWLINE$checks_mount$NEWLINE"*) return ;; esac
  checks_mounts=$checks_mounts$checks_mount$NEWLINE
  if [ "$checks_free" -ge "$1" ]; then
    check_passed disk "$checks_mount has $checks_free MB free"
  else
    check_failed disk "$checks_mount has $checks_free MB free and needs $1 MB; make room, or lower min_free_mb"
  fi
}

# check_stopped SERVICE
check_stopped() {
  read_service "$1"
  if "$service_is_split"; then service_state='partly up'; fi
  case $service_state in
    stopped) check_passed service "$1 is stopped" ;;
    failed) check_passed service "$1 has failed and is not running" ;;
    missing)
      check_passed service "there is no service $1"
      "$checks_services_may_be_missing" || warn "there is no service $1, so it counts as stopped; check the name"
      ;;
    stopping) check_failed service "$1 is still stopping ($service_detail); wait until it has stopped" ;;
    unknown) check_failed service "the state of $1 is unknown ($service_detail); check the service manager" ;;
    *) check_failed service "$1 is $service_state ($service_detail); stop it first" ;;
  esac
}
