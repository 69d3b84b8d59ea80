# Checks a request, the want_* variables, before any of it reaches a command.

# Also unpacks want_watch into watched_paths, and puts an action in terms of the other variables.
service_check_request() {
  expect_service name "$want_name"
  read_list watch "$want_watch" expect_path
  watched_paths=$list
  # Other tasks make requests too, and leave these out.
  want_on_change=${want_on_change-} want_validate=${want_validate-}

  if [ -n "$want_action" ] && [ -n "$want_state$want_enabled" ]; then
    invalid action "cannot be given with ensure or enable"
  fi
  case $want_on_change:$want_action in
    :*) ;;
    *:restart | *:reload) invalid on_change "cannot be given with action=$want_action" ;;
    *) [ -n "$want_watch" ] || invalid on_change "needs watch to go with it" ;;
  esac
  case $want_action in
    start) want_state=running ;;
    stop) want_state=stopped ;;
    restart) want_state=running want_refresh=true ;;
    reload)
      [ "$want_refresh$watched_paths" = false ] || invalid action "cannot be reload with watch or refresh; use ensure=running with on_change=reload"
      want_state=running
      ;;
    enable) want_enabled=true ;;
    disable) want_enabled=false ;;
    status) [ "$want_refresh$watched_paths" = false ] || invalid action "cannot be status with watch or refresh" ;;
    '')
      [ "$want_refresh$watched_paths$want_state$want_enabled" != false ] ||
        invalid name "needs action, ensure, enable, watch or refresh to go with it"
      ;;
  esac
  [ "$want_state" != stopped ] || [ "$want_refresh$watched_paths" = false ] ||
    warn "The parameters watch and refresh have no effect on a service that is to be stopped."
  case $want_state:$want_refresh$watched_paths in
    stopped:* | :false) [ -z "$want_validate" ] || warn "The parameter validate has no effect where nothing is to be started, restarted or reloaded." ;;
  esac
}
