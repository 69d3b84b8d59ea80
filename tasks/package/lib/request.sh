# Checks a request, the want_* and allow_* variables, before any of it reaches a command.

# These repeat the metadata, only to tell a value that the user has chosen from one that was filled in.
REQUEST_USUAL_FREE_MB=100
REQUEST_USUAL_LOCK_TIMEOUT=120

request_scope=one

# Sets request_scope to one, several or everything. It leaves want_name set for one package,
# want_names for several, and want_all and excluded_patterns for everything.
request_check_scope() {
  read_list exclude "$want_exclude" request_check_pattern
  excluded_patterns=$list
  if "$want_all" || "$want_security"; then
    request_check_everything
    return
  fi
  [ -z "$excluded_patterns" ] || invalid exclude "needs all=true or security=true"
  [ -n "$want_name" ] || invalid name "is needed, unless action=upgrade has all=true or security=true"
  read_list name "$want_name" request_check_name
  want_names=' '
  for request_name in $list; do
    case $want_names in *" $request_name "*) ;; *) want_names="$want_names$request_name " ;; esac
  done
  # shellcheck disable=SC2086
  set -- $want_names
  want_name=${1-}
  [ $# != 1 ] || return 0
  request_scope=several
  request_refuse_single_parameters "a list of names"
}

request_check_everything() {
  request_parameter=all
  if "$want_security"; then request_parameter=security; fi
  [ "$want_action" = upgrade ] || invalid "$request_parameter" "needs action=upgrade"
  [ -z "$want_name" ] || invalid "$request_parameter" "covers every installed package, so leave name out"
  request_scope=everything want_all=true
  request_refuse_single_parameters "$request_parameter=true"
}

# request_refuse_single_parameters SCOPE
request_refuse_single_parameters() {
  case $want_version in '' | latest) ;; *) invalid version "can only be latest with $1; give a package that needs a version a step of its own" ;; esac
  [ -z "$want_source" ] || invalid source "holds one package, and cannot go with $1"
}

# request_check_name PARAMETER NAME. Managers read a leading dash as an option, and many other signs
# as patterns or relations.
request_check_name() {
  case $2 in
    *,*) invalid "$1" "must be one package's exact name, not '$2'; write a list as [\"a\", \"b\"]" ;;
    '' | [!A-Za-z0-9]* | *[!A-Za-z0-9+._:-]* | *: | *:*[!a-z0-9-]*)
      invalid "$1" "must be one package's exact name, not '$2'; a version goes in version"
      ;;
  esac
}

# request_check_pattern PARAMETER PATTERN
request_check_pattern() {
  case $2 in
    [!A-Za-z0-9*?]* | *[!A-Za-z0-9+._*?-]*)
      invalid "$1" "holds '$2', which is neither a package's name nor a pattern with * and ?; write a list as [\"a\", \"b*\"]"
      ;;
  esac
}

# Answers the limits that the action has no use for. Only rpm makes a reader wait for a transaction.
request_check_limits() {
  case $want_action in install | upgrade) return ;; esac
  [ "$want_free_mb" = "$REQUEST_USUAL_FREE_MB" ] || request_warn_unused min_free_mb
  [ "$want_action:$manager" != status:apt ] || [ "$want_lock_timeout" = "$REQUEST_USUAL_LOCK_TIMEOUT" ] ||
    request_warn_unused lock_timeout
}

# Also unpacks want_stopped into stopped_services, and sets want_newest when the repository or the
# source is to choose the version. After this, want_version is empty or a real version.
request_check() {
  [ "$request_scope" != one ] || request_check_name name "$want_name"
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
