# shellcheck shell=sh disable=SC2154,SC2034
# The private folder in which an upload is put together. It lies in or beside the destination
# _v_path, so that a file appears by a rename and nobody ever sees half of one. Given too: _v_stage,
# the folder's name, and _v_prefix, which it shares with every repeat of the upload.

_v_dir=./new _v_allowed=''

# _v_refuse CAUSE HINT
_v_refuse() {
  printf '%s\nhint: %s\n' "$1" "$2" >&2
  _v_fault MV_ERROR
}

_v_refuse_special() {
  [ ! -e "$1" ] || [ -f "$1" ] || [ -d "$1" ] ||
    _v_refuse "$1 is a device, pipe or socket" 'upload to a file, and have a command copy it there'
}

# Sets _v_dest, the destination's real path, and _v_parent, where the staging folder is or is to be.
_v_locate() {
  _v_refuse_special "$_v_path"
  case $_v_path in /*) ;; *) cd -P . || _v_fault MV_ERROR ;; esac
  _v_resolve "${PWD%/}" "$_v_path"
  _v_dest=$_v_real _v_parent=${_v_real%/*}
  # The destination may have come into being since the first part.
  if [ -d "$_v_dest/" ] && [ ! -d "$_v_parent/$_v_stage" ]; then _v_parent=$_v_dest; fi
}

# The folder is renamed first, so that what is half removed cannot be moved into place.
_v_discard() { mv "$1" "$1.old" && rm -rf "$1.old"; } 2>/dev/null

_v_open() {
  _v_locate
  _v_needed=$_v_parent/
  case $_v_path in */ | */.) _v_needed=$_v_path ;; esac
  [ -d "$_v_needed" ] || _v_refuse "there is no folder ${_v_needed%/}" 'make the folder first, or correct the path'
  # An earlier attempt may have been killed, or still be running. It must not finish after this one.
  for _v_earlier in "$_v_dest/$_v_prefix"-* "${_v_dest%/*}/$_v_prefix"-*; do
    if [ -d "$_v_earlier" ] && [ ! -L "$_v_earlier" ]; then _v_discard "$_v_earlier"; fi
  done
  _v_said=$(mkdir -m 700 "$_v_parent/$_v_stage" 2>&1) ||
    _v_refuse "cannot write in $_v_parent/: ${_v_said##*: }" 'the folder must be writable (see --run-as)'
  _v_owned=$_v_parent/$_v_stage
  _v_enter "$_v_owned" || _v_fault GONE_ERROR
  mkdir "$_v_dir" || _v_fault WRITE_ERROR
}

_v_reopen() {
  _v_locate
  _v_owned=$_v_parent/$_v_stage
  _v_enter "$_v_owned" 2>/dev/null || _v_fault GONE_ERROR
  _v_is_intact || _v_fault GONE_ERROR
}

# Fails once the upload has been abandoned, or a repeat has cancelled it.
_v_is_intact() { [ -d "$_v_owned/$_v_dir" ]; }

_v_abandon() {
  _v_locate
  _v_owned=$_v_parent/$_v_stage
  if mv "$_v_owned" "$_v_owned.old" 2>/dev/null; then _v_owned=$_v_owned.old; fi
}

# _v_octal PERMISSIONS: prints the mode that `ls -l` has spelt out.
_v_octal() {
  _v_mode=0 _v_flags=${1#?}
  for _v_bit in 256 128 64 32 16 8 4 2 1; do
    case $_v_flags in [rwxst]*) _v_mode=$((_v_mode + _v_bit)) ;; esac
    case $_v_bit$_v_flags in
      64[sS]*) _v_mode=$((_v_mode + 2048)) ;;
      8[sS]*) _v_mode=$((_v_mode + 1024)) ;;
      1[tT]*) _v_mode=$((_v_mode + 512)) ;;
    esac
    _v_flags=${_v_flags#?}
  done
  printf %o "$_v_mode"
}

# As scp does for a new file: the source's permissions, less what the umask or the folder's default
# access list withholds. The permissions that _v_dir was made with tell what that is.
_v_chmod() {
  if [ -z "$_v_allowed" ]; then
    _v_list "$_v_dir"
    _v_allowed=$((0$(_v_octal "$_v_perms") | 07000))
  fi
  _v_mode=$(printf %o $((0$1 & _v_allowed)))
  shift
  chmod "$_v_mode" "$@" || _v_fault CHMOD_ERROR
}
