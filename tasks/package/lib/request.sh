# Checks a request, the want_* and allow_* variables, before any of it reaches a command.

# Also unpacks want_stopped into stopped_services, and sets want_newest when the repository or the
# source is to choose the version. After this, want_version is empty or a real version.
request_check() {
  # Managers read a leading dash as an option, and many other signs as patterns or relations.
  case $want_name in
    '' | [!A-Za-z0-9]* | *[!A-Za-z0-9+._:-]* | *: | *:*[!a-z0-9-]*)
      invalid name "must be one package's exact name, not '$want_name'; a version goes in version"
      ;;
  esac
  case $want_options in
    '' | -*) ;;
    *) invalid manager_options "must start with an option" ;;
  esac
  read_list require_stopped "$want_stopped" expect_service
  stopped_services=$list
  request_check_version
  request_check_source
  request_check_action
  name_found_arch=
}

# Answers each parameter that the action has no use for.
request_check_action() {
  case $want_action in install | upgrade) return ;; esac
  [ -z "$want_source" ] || request_warn_unused source
  want_source='' want_sha256=''
  ! "$allow_downgrade" || request_warn_unused allow_downgrade
  [ "$want_action" = status ] || return 0
  ! "$allow_removals" || request_warn_unused allow_removals
  [ -z "$want_options" ] || request_warn_unused manager_options
  [ -z "$stopped_services" ] || request_warn_unused require_stopped
}

request_warn_unused() { warn "The parameter $1 has no effect with action=$want_action."; }

request_check_version() {
  case $want_version in
    [!A-Za-z0-9]* | *[!A-Za-z0-9.+~^_:-]* | *[!0-9]*:* | *: | *:[!A-Za-z0-9]* | *-)
      invalid version "must be latest or [EPOCH:]VERSION[-RELEASE], not '$want_version'"
      ;;
  esac
  want_newest=false
  case $want_action:$want_version in
    uninstall:latest) invalid version "cannot be latest for uninstall; leave it out" ;;
    status:latest) want_version=''; request_warn_unused version ;;
    *:latest | upgrade:) want_newest=true want_version='' ;;
  esac
}

# No message here quotes the source, which may hold a password.
request_check_source() {
  case $want_source in
    '') [ -z "$want_sha256" ] || invalid sha256 "is the checksum of source, which is not set" ;;
    /*) ;;
    http*://*[[:space:][:cntrl:]\"\\]*)
      invalid source "must have its spaces, quotes and backslashes percent-encoded"
      ;;
    https://?*) ;;
    http://?*)
      [ -n "$want_sha256" ] || invalid sha256 "is needed with an http:// source, which anyone on the way can alter"
      ;;
    *) invalid source "must be an http:// or https:// URL, or an absolute path on the target" ;;
  esac
}
