# shellcheck shell=sh disable=SC2154,SC2030,SC2031,SC3013
# What a user's first step over a connection adds to keep.sh: it looks after `tmpdir`.

# A folder's default ACL, or its file system, can overrule the umask.
_v_is_private() {
  case $(ls -ldn "$_v_record") in -rw-------*) ;; *) false ;; esac
}

# Removes the old records that no process is left to remove, as after a reboot. If another of the
# user's steps is running, its connection has done so.
_v_sweep() {
  set --
  for _v_old in "${_v_kept%/*}"/.volley-kept-*.record; do
    _v_is_own_file "$_v_old" || continue
    { read -r _v_rest && read -r _v_key _v_value; } <"$_v_old"
    if [ "$_v_key" = runner ] && [ "/proc/$_v_value/fd/7" -ef "$_v_old" ]; then return; fi
    set -- "$@" "$_v_old"
  done
  [ $# = 0 ] || find "$@" -mtime +0 | while IFS= read -r _v_old; do
    (
      _v_record=$_v_old
      _v_open_record && _v_read_record && ! _v_lives "$_v_runner" || exit
      _v_old=${_v_old%.record}
      rm -rf ${_v_workspace:+"$_v_workspace"} "$_v_old".* "/dev/shm/${_v_old##*/}.witness"
    )
  done
} 2>/dev/null

_v_sweep
