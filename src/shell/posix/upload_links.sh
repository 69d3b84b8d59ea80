# shellcheck shell=sh disable=SC2154,SC2034
# Follows the links in an upload's destination, but none that could turn the write against the
# step's user. Real paths are absolute and have no links; that of the root is the empty text.

# _v_list PATH: sets _v_perms, _v_links, _v_uid and _v_gid. _v_perms ends in + for an access list.
_v_list() {
  _v_listed=$(ls -ldn "$1") || _v_fault MV_ERROR
  # shellcheck disable=SC2086
  set -- ${_v_listed%%/*}
  _v_perms=${1%[.@]} _v_links=$2 _v_uid=$3 _v_gid=$4
}

# _v_resolve REAL_FOLDER PATH: sets _v_real to the real path of PATH, which need not exist.
_v_resolve() {
  _v_followed=0
  _v_walk "$@"
}

_v_walk() {
  _v_real=$1 _v_rest=$2/
  case $2 in /*) _v_real= ;; esac
  while [ -n "$_v_rest" ]; do
    _v_part=${_v_rest%%/*} _v_rest=${_v_rest#*/}
    case $_v_part in
      '' | .) ;;
      ..) _v_real=${_v_real%/*} ;;
      *)
        _v_real=$_v_real/$_v_part
        if [ -L "$_v_real" ]; then
          _v_list "$_v_real"
          _v_follow "$_v_real" "$_v_uid" "$_v_rest"
        fi
        ;;
    esac
  done
}

# _v_follow LINK OWNER REST. Another user's link is followed only to what is that user's own.
_v_follow() {
  [ $((_v_followed += 1)) -le 40 ] || _v_refuse "the links at $1 form a loop" 'repair or remove the link'
  _v_text=$(readlink "$1" && echo .) || _v_refuse "cannot read the link $1" 'give the path that it leads to'
  _v_walk "${1%/*}" "${_v_text%??}"
  _v_rest=$3
  if [ "$2" = 0 ] || [ "$2" = "$(id -u)" ]; then return; fi
  _v_uid=
  [ ! -e "${_v_real:-/}" ] || _v_list "${_v_real:-/}"
  [ "$_v_uid" = "$2" ] || _v_refuse "$1 is a link of user $2 to ${_v_real:-/}, which is not that user's" \
    'if the link can be trusted, give the path that it leads to'
}

# _v_enter REAL_FOLDER: changes to a folder that this upload has made. Whoever may write beside it
# can swap its name for a link, but not the working directory. Where the file system gives all
# files one owner, a new file is not this user's either.
# shellcheck disable=SC3067
_v_enter() {
  cd -P "$1" && [ "$PWD" = "$1" ] || return
  [ -O . ] || (set -C && exec 4>"$_v_token" && [ -f /dev/fd/4 ] && [ ! -O /dev/fd/4 ])
}
