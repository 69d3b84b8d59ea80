# shellcheck shell=sh disable=SC2154,SC2034
# Moves a staged upload into place. All of it is checked before any of it is moved. Given: _v_name,
# the source's name; _v_kind, which is file, folder or contents; and _v_is_secret, which is true or
# false. The staging folder is the working directory.

_v_exists() { [ -e "$1" ] || [ -L "$1" ]; }

# _v_each FUNCTION FOLDER OTHER: calls FUNCTION FOLDER/NAME OTHER NAME for each name in FOLDER, for
# as long as it succeeds.
_v_each() {
  for _v_entry in "$2"/* "$2"/.[!.]* "$2"/..?*; do
    if _v_exists "$_v_entry"; then "$1" "$_v_entry" "$3" "${_v_entry##*/}" || return; fi
  done
}

# These three are for _v_each, and tell of OTHER/NAME.
_v_is_absent() { ! _v_exists "$2/$3"; }

_v_is_present() { case $3 in .volley-*) ;; *) _v_exists "$2/$3" ;; esac }

_v_is_same() {
  if [ -d "$1" ]; then
    [ -d "$2/$3" ] && _v_each _v_is_same "$1" "$2/$3"
  elif command -v cmp >/dev/null; then
    [ -f "$2/$3" ] && cmp -s "$1" "$2/$3"
  else
    [ -f "$2/$3" ] && _v_sum=$(sha256sum <"$1") && [ "$_v_sum" = "$(sha256sum <"$2/$3")" ]
  fi
} 2>/dev/null

# Whether the folder _v_dest may be what an earlier upload of the folder $1 made, and not its parent.
_v_may_be_copy() {
  if [ -d "$_v_dest/$_v_name" ] && { [ ! -e "$1/$_v_name" ] || [ -e "$_v_dest/$_v_name/$_v_name" ]; }; then
    return 1
  fi
  ! _v_each _v_is_absent "$1" "$_v_dest" || _v_is_copy "$1"
}

_v_is_copy() { _v_each _v_is_present "$_v_dest" "$1" && _v_each _v_is_same "$1" "$_v_dest"; }

# _v_copy_attributes NEW OLD: copies the extended attributes, if the target has a tool that sees
# them. The descriptor stands for NEW, whose name would need escaping.
_v_copy_attributes() {
  _v_attributes=$(getfattr -d -e hex -m '^(user|trusted)\.' "$2" | sed 1d)
  [ -z "$_v_attributes" ] || printf '# file: /proc/self/fd/3\n%s\n' "$_v_attributes" | setfattr --restore=- 3<"$1"
}

# _v_copy_capabilities NEW OLD
_v_copy_capabilities() {
  _v_capabilities=$(getcap "$2")
  [ -z "$_v_capabilities" ] || setcap "${_v_capabilities#"$2" }" "$1"
}

# _v_inherit NEW OLD: gives NEW the owner, group and permissions of the file that it is to replace.
_v_inherit() {
  _v_list "$2"
  [ "$_v_links" -le 1 ] || _v_refuse "$2 has other names (hard links), which would keep the old content" \
    'remove it first to part it from them, or upload beside it and have a command copy it over'
  case $_v_is_secret$_v_perms in
    true???????r*)
      _v_refuse "every user can read $2, and the new text holds a secret" \
        'close the file first, or write it with the task file and a mode'
      ;;
  esac
  _v_wanted="$_v_perms $_v_uid:$_v_gid" _v_lost=
  {
    # chown clears the set-id bits, so it comes before the mode.
    chmod 600 "$1"
    chown "$_v_uid:$_v_gid" "$1"
    # GNU's cp carries over an access list and extended attributes.
    if ! _v_said=$(cp --attributes-only --preserve=mode,xattr "$2" "$1" 2>&1); then
      _v_copy_attributes "$1" "$2" || _v_lost='extended attributes'
      chmod "$(_v_octal "$_v_perms")" "$1"
      if command -v getfacl >/dev/null; then getfacl "$2" | setfacl --set-file=- "$1"; fi
      _v_copy_capabilities "$1" "$2" || _v_lost=capabilities
    fi
  } 2>/dev/null
  case $_v_said in *security.capability*) _v_lost=capabilities ;; esac
  [ -z "$_v_lost" ] || _v_refuse "the $_v_lost of $2 cannot be kept" 'upload as root (see --run-as), or remove it first'
  _v_list "$1"
  [ "$_v_perms $_v_uid:$_v_gid" = "$_v_wanted" ] ||
    _v_refuse "the owner, group and permissions of $2 ($_v_wanted) cannot be kept" \
      'upload as its owner or as root (see --run-as), or remove it first'
  if [ -e /sys/fs/selinux/enforce ] && ! chcon --reference="$2" "$1" 2>/dev/null; then
    [ "$(stat -c %C "$1" 2>/dev/null)" = "$(stat -c %C "$2" 2>/dev/null)" ] ||
      _v_refuse "the SELinux label of $2 cannot be kept" 'upload as a user who may set it, or remove the file first'
  fi
}

# _v_prepare STAGED REAL_FOLDER NAME: refuses what cannot be put there, and changes nothing there.
_v_prepare() {
  _v_resolve "$2" "$3"
  _v_refuse_special "$_v_real"
  if [ -d "$_v_real/" ]; then
    [ -d "$1" ] || _v_refuse "$_v_real is a folder" 'a file never replaces a folder; remove it, or correct the path'
    _v_each _v_prepare "$1" "$_v_real"
    return
  fi
  [ -w "${_v_real%/*}/" ] || _v_refuse "cannot write in ${_v_real%/*}/" 'the folder must exist and be writable (see --run-as)'
  [ -e "$_v_real" ] || return 0
  [ ! -d "$1" ] || _v_refuse "$_v_real is a file" 'a folder never replaces a file; remove it, or correct the path'
  # Replacing a file takes a dozen programs, and most files of a folder that is sent again are as they were.
  if [ "$_v_kind" != file ] && _v_is_same "$1" "${_v_real%/*}" "${_v_real##*/}" && rm -f "$1"; then return; fi
  _v_inherit "$1" "$_v_real"
}

# _v_put STAGED REAL_PATH. It goes by way of a private folder beside the path, which is on the same
# file system. Given a folder to move into, mv neither follows a link of that name nor nests in it.
_v_put() (
  _v_way=${2%/*}/$_v_stage.part _v_new=./${2##*/}
  mkdir -m 700 "$_v_way" || exit
  trap 'cd /; rm -rf "$_v_way"' EXIT
  trap 'exit 1' HUP INT PIPE TERM
  _v_enter "$_v_way" || exit
  if [ -e "$2" ] || [ "${2%/*}" = "$_v_parent" ]; then
    mv "$1" "$_v_new" || exit
  else
    # Only what is made in a folder gets its group, default access list and label.
    cp -R "$1" "$_v_new" || exit
  fi
  _v_is_intact && mv -f "$_v_new" .. && exit
  [ -e "$1" ] || mv "$_v_new" "$1"
  exit 1
)

# _v_place STAGED REAL_FOLDER NAME
_v_place() {
  _v_resolve "$2" "$3"
  if [ -d "$1" ] && [ -d "$_v_real/" ]; then
    _v_each _v_place "$1" "$_v_real"
  elif _v_said=$(_v_put "$1" "$_v_real" 2>&1); then
    _v_progress=' (some of the other files are already in place)'
  elif ! _v_is_intact; then
    _v_refuse "a later upload of the same source has taken over$_v_progress" 'see the result of that one'
  elif [ -d "$1" ] && [ -d "$_v_real/" ]; then
    # The folder has been made meanwhile, as by another target that shares the file system.
    _v_prepare "$@" && _v_place "$@"
  else
    _v_refuse "cannot write $_v_real: ${_v_said##*: }$_v_progress" \
      'check that it is no mount point, and that this user may replace it (see --run-as)'
  fi
}

_v_commit() {
  _v_is_intact || _v_fault GONE_ERROR
  _v_progress='' _v_inside=.
  # On Linux this names the staging folder whatever becomes of its path.
  _v_from=/proc/$$/cwd/$_v_dir/$_v_name
  # shellcheck disable=SC3013
  [ "/proc/$$/cwd" -ef . ] || _v_from=$_v_owned/$_v_dir/$_v_name
  if [ "$_v_kind" != contents ] && [ -d "$_v_dest/" ]; then
    if [ "$_v_kind" = folder ] && _v_may_be_copy "$_v_from"; then
      _v_is_copy "$_v_from" && return
      _v_refuse "it has some of the names that $_v_name has, and so may be an earlier copy or the folder to put $_v_name in" \
        "to update it, end the source with /. ; to put $_v_name inside it, end the destination with /$_v_name"
    fi
    _v_mark folder
    _v_inside=$_v_name
  fi
  _v_prepare "$_v_from" "$_v_dest" "$_v_inside"
  _v_place "$_v_from" "$_v_dest" "$_v_inside"
}
