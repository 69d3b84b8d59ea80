# shellcheck shell=sh disable=SC2154,SC2034
# Chooses _v_dir, in which an upload is put together. It lies beside the destination _v_path, so
# that the last step is a rename and nobody ever sees half a file. Given too: _v_stage, its name.

if [ -d "$_v_path" ]; then _v_dir=$_v_path/$_v_stage; else _v_dir=${_v_path%/*}/$_v_stage; fi

_v_refuse() {
  printf '%s\n' "$1" >&2
  _v_fault MV_ERROR
}

_v_open() {
  [ -d "${_v_dir%/*}/" ] || _v_refuse "there is no folder ${_v_dir%/*}"
  [ ! -e "$_v_path" ] || [ -f "$_v_path" ] || [ -d "$_v_path" ] || _v_refuse 'it is a device, pipe or socket'
  mkdir -m 700 "$_v_dir" 2>/dev/null || _v_refuse "cannot write in ${_v_dir%/*}/"
}

# As scp does: the source's permissions, less the umask.
_v_chmod() {
  _v_mode=$(printf %o $((0$1 & ~$(umask))))
  shift
  chmod "$_v_mode" "$@" || _v_fault CHMOD_ERROR
}
