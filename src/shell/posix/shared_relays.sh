# shellcheck shell=sh disable=SC2154,SC2034,SC3067
# For keep.sh: uses the relays of a fork server's workspace. Given: _v_offer, from workspace.sh.

_v_is_empty_folder() {
  [ -d "$1" ] && [ ! -h "$1" ] || return
  for _v_file in "$1"/* "$1"/.[!.]* "$1"/..?*; do
    if [ -e "$_v_file" ] || [ -h "$_v_file" ]; then return 1; fi
  done
}

_v_attach_shared_relays() {
  _v_path=${_v_offer#* * * * * }
  # shellcheck disable=SC2086
  set -- ${_v_offer%" $_v_path"}
  unset _v_offer
  { read -r _v_rest && read -r _v_rest _v_umask; } </proc/self/status || return
  command exec 4>"$_v_path/stdout" 6>"$_v_path/stderr" && _v_claim || return
  printf 'workspace %s\nrelay %s\nrelay %s\nfeeder %s\nfeeder %s\n' \
    "${_v_path##*/}" "$2" "$3" "$4" "$5" >&7 || return
  _v_locate_output "${_v_path##*/}"
  if _v_is_empty_folder "$_v_path/$1"; then _v_ready_dir=$_v_path/$1; fi
  _v_on_release=_v_vacate_workspace
}

# Leaves the workspace to the next step, and the removal of the record to the fork server. The step
# may have removed the workspace, and somebody else made a folder of that name.
_v_vacate_workspace() {
  { [ ! -h "$_v_workspace" ] && [ -O "$_v_workspace" ] && _v_note vacated; } || _v_release
  for _v_file in "$_v_out" "$_v_err" "$_v_both"; do true >"$_v_file"; done
  exit 0
}
