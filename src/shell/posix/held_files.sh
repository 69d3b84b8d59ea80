# shellcheck shell=sh disable=SC2154,SC2034
# A fork server keeps programs' files in its memory, where no step can alter them, and writes them
# to its workspace for each step that needs them.
#
# A request `define` gives it three kinds of function:
#   _v_content_N             prints the content of that number
#   _v_files_SET FUNCTION    calls the function with each file's content number and path
#   _v_folders_SET COMMAND   runs the command with all of the set's folders in _v_dir, parents first

# The request for the next shell: the set's number, how many files and folders it has, and `own` or
# `shared`. Only a built-in task shares its folder with the later steps of the same task.
_v_wanted_set=''
# The shared set that the last shell used; and those that nothing can have touched since they were
# written.
_v_last_set='' _v_intact_sets=' '

_v_write_file() { "_v_content_$1" >"$_v_dir/$2"; }

# Writing over a file costs a fifth of making a new one. This fails if the file has grown.
_v_rewrite_file() {
  [ -f "$_v_dir/$2" ] && [ ! -h "$_v_dir/$2" ] || return
  { "_v_content_$1" && ! read -r _v_rest <&1 && [ -z "$_v_rest" ]; } 1<>"$_v_dir/$2"
}

_v_count_entries() {
  _v_count=0
  for _v_folder do
    [ -d "$_v_folder" ] && [ ! -h "$_v_folder" ] || return
    set -- "$_v_folder"/*
    [ "$*" = "$_v_folder/*" ] || _v_count=$((_v_count + $#))
    for _v_file in "$_v_folder"/.*; do
      case $_v_file in */. | */.. | */'.*') ;; *) _v_count=$((_v_count + 1)) ;; esac
    done
  done
}

# Sets _v_dir to a shared set's folder, and fails if anything has been added to it or removed.
_v_has_right_entries() {
  _v_dir=$_v_workspace/files-$1
  "_v_folders_$1" _v_count_entries "$_v_dir" && [ "$_v_count" = "$2" ]
}

_v_lay_out_shared() {
  _v_dir=$_v_workspace/files-$1
  case $_v_intact_sets in *" $1 "*) return 0 ;; esac
  if ! { _v_has_right_entries "$@" && "_v_files_$1" _v_rewrite_file; }; then
    { [ ! -e "$_v_dir" ] && [ ! -h "$_v_dir" ]; } || rm -rf "$_v_dir"
    "_v_folders_$1" mkdir -m 700 "$_v_dir" && "_v_files_$1" _v_write_file || return
  fi
  _v_intact_sets="$_v_intact_sets$1 "
}

_v_make_folders() { [ $# = 0 ] || mkdir "$@"; }

_v_lay_out_own() {
  _v_dir=$_v_workspace/$((_v_used - 1))
  _v_is_empty_folder "$_v_dir" && "_v_folders_$1" _v_make_folders && "_v_files_$1" _v_write_file
}

# What a task has put in a shared folder is gone before the next step starts.
_v_tidy_last_set() {
  [ $# = 0 ] || _v_has_right_entries "$@" || {
    rm -rf "$_v_dir"
    _v_intact_sets=' '
  }
  _v_last_set=''
}

# If the next shell wants files and can have them, exports `_v_files` for take_files.sh: the umask
# that they were written with, and their folder. It follows `_v_prepare_workspace`.
_v_prepare_files() {
  # shellcheck disable=SC2086
  set -- $_v_wanted_set
  _v_wanted_set=''
  [ -z "$_v_must_recheck" ] || _v_intact_sets=' '
  [ -n "$_v_workspace" ] || return 0
  # shellcheck disable=SC2086
  _v_tidy_last_set $_v_last_set
  [ $# = 3 ] && command -v "_v_files_$1" >/dev/null && "_v_lay_out_$3" "$1" "$2" || return 0
  [ "$3" = own ] || _v_last_set="$1 $2"
  export _v_files="$_v_umask $_v_dir"
} 2>/dev/null
