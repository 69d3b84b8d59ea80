# shellcheck shell=sh disable=SC2154,SC2034,SC3067
# For a payload that leaves out its program's files. Given: _v_files, from held_files.sh.

# Sets _v_dir to the folder in which the fork server has put the files, and fails if there is none.
_v_take_files() {
  [ -n "${_v_files-}" ] || return
  _v_dir=${_v_files#* } _v_files_umask=${_v_files%% *}
  unset _v_files
  [ -O "$_v_dir" ]
}

# Whether the files have the modes that this shell would have given them. A start-up file may have
# set another umask.
_v_has_umask_of_files() {
  { read -r _v_rest && read -r _v_rest _v_value; } </proc/self/status && [ "$_v_value" = "$_v_files_umask" ]
}
