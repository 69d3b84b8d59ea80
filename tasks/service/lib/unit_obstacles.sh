# Refuses a start, a stop or a reload that systemd would refuse, and a restart that could only stop
# the unit.

unit_refuse_move() {
  if [ "$choose_move" = reload ]; then
    unit_refuse_reload
    return
  fi
  case $unit_load:$choose_move in
    bad-setting:*start | error:*start)
      unit_property LoadError
      unit_value=${unit_value#*\"}
      unit_cannot "systemd cannot load it: ${unit_value%.\"}" "Fix its unit file first."
      ;;
  esac
  unit_facts=$NEWLINE$(within "$SERVICE_QUERY_SECONDS" systemctl show \
    --property=RefuseManualStart,RefuseManualStop,Requires,BindsTo,ExecStart,ExecStartPre,RootDirectory,RootImage,BindPaths,BindReadOnlyPaths \
    -- "$service_id" 2>/dev/null)
  case $choose_move:$unit_facts in
    *start:*RefuseManualStart=yes* | stop:*RefuseManualStop=yes* | restart:*RefuseManualStop=yes*)
      unit_cannot "its unit file lets only other units start or stop it" "Act on the unit that needs it."
      ;;
  esac
  [ "$choose_move" != stop ] || return 0
  unit_refuse_missing_dependency
  [ "$choose_move" != restart ] || unit_refuse_missing_program
}

unit_refuse_reload() {
  for unit_name in ${service_members:-$service_id}; do
    [ "$(within "$SERVICE_QUERY_SECONDS" systemctl show --property=CanReload -- "$unit_name" 2>/dev/null)" != CanReload=no ] ||
      reload_refuse "$unit_name has no ExecReload"
  done
  # systemd makes a unit with a reload of any init script that mentions one.
  unit_property SourcePath
  case $unit_value in */init.d/*) reload_check_script "$unit_value" ;; esac
}

# unit_cannot REASON ADVICE
unit_cannot() { service_fail service-failed "Could not $choose_move $want_name, as $1. $2"; }

unit_refuse_missing_dependency() {
  for unit_needed in $(printf '%s\n' "$unit_facts" | sed -n -e 's/^Requires=//p' -e 's/^BindsTo=//p'); do
    case $unit_needed in *.slice | sysinit.target) continue ;; esac
    case $(within "$SERVICE_QUERY_SECONDS" systemctl show --property=LoadState,ActiveState -- "$unit_needed" 2>/dev/null) in
      *ActiveState=activ*) ;;
      *LoadState=not-found*) unit_cannot "it requires $unit_needed, which does not exist" "Install that first." ;;
      *LoadState=masked*) unit_cannot "it requires $unit_needed, which is masked" "Find out why, then unmask that." ;;
    esac
  done
}

# This is judged only where the unit sees the files that the task does, and nothing of its own can
# make the program first.
unit_refuse_missing_program() {
  case $unit_facts in
    *ExecStartPre=\{* | *RootDirectory=/* | *RootImage=/* | *Paths=[-/]* | *ignore_errors=yes*) return 0 ;;
    *"${NEWLINE}ExecStart={ path=/"*) ;;
    *) return 0 ;;
  esac
  unit_program=${unit_facts#*"${NEWLINE}ExecStart={ path="}
  unit_program=${unit_program%% ; argv*}
  [ -x "$unit_program" ] || [ "$(id -u)" != 0 ] ||
    unit_cannot "$unit_program is missing or cannot be run, so it would stay down" "It was left running; install its program first."
}

# systemctl calls a unit disabled though a link that came with its package starts it at boot.
unit_refuse_vendor_link() {
  [ "$enabled" != null ] || return 0
  set +f
  set -- /lib/systemd/system/*.target.wants/"$service_id" /usr/lib/systemd/system/*.target.wants/"$service_id"
  set -f
  for unit_link; do
    [ ! -L "$unit_link" ] ||
      service_fail service-static "$want_name is started by $unit_link, which came with a package, so it cannot be disabled. Mask $service_id, or leave enable out."
  done
}
