# Prepares all that is to be written, while the destination is still as it was.
#
# Each folder that gets something has a stage: a private folder in it, whose subfolder `ready` holds
# the drafts under their own names. Only what is made there gets that folder's group, default access
# list and label, and can be renamed into it. The programs take many drafts at a time.

load file/permissions.sh file/secrecy.sh file/replace.sh file/validate.sh

# For more files than this, it is quicker to flush their whole file system.
MAX_FLUSHED_FILES=200

stage_name='' stage_entries=0 attribute_method='' want_source=''

# set_initial_mode MODE PATH...: for what has arrived. Its drafts get that mode, less what the umask or
# their folder's default access list withholds.
set_initial_mode() {
  { cd "$sent/content" && attempt chmod "$@"; } || io_failed "prepare the files in $PT__installdir"
}

# open_drafts GROUP: makes the stage of the working directory, and enters its drafts.
open_drafts() {
  stage_name=$stage_prefix${scratch_root##*.}
  # The name is noted first, so that no signal can come between making the folder and knowing of it.
  printf '%s\0' "$here/$stage_name" >>"$sent/stages"
  attempt mkdir -m 700 "./$stage_name" || io_failed "write in $here/"
  enter_stage
  # BusyBox's mkdir clears this bit, by which a new file gets its folder's group.
  [ ! -g .. ] || [ -g . ] || chmod g+s . 2>/dev/null
  attempt cp -R "$sent/content/$1" ./ready || io_failed "write in $here/"
  cd ./ready || changed_meanwhile
}

# Where the file system gives all files one owner, a new file is not this user's either.
# shellcheck disable=SC3067
enter_stage() {
  stage_entries=$((stage_entries + 1))
  { cd -P "./$stage_name" && [ "$PWD" = "$here/$stage_name" ]; } 2>/dev/null || changed_meanwhile
  [ -O . ] || (set -C && exec 4>"probe$stage_entries" && [ -f /dev/fd/4 ] && [ ! -O /dev/fd/4 ]) 2>/dev/null ||
    changed_meanwhile
}

remove_stages() {
  cd / && on_listed "$sent/stages" rm -rf 2>/dev/null
}

# draft_new MODE UID GID PATH...: any of the first three may be empty.
draft_new() {
  note_permissions "$@"
  final_mode=$1 final_owner=$2${3:+:$3}
  shift 3
  [ -z "$final_owner" ] || attempt chown -h "$final_owner" "$@" || io_failed "give the new $here/${1#./} its owner"
  [ -z "$final_mode" ] || attempt chmod "$final_mode" "$@" || io_failed "give the new $here/${1#./} its mode"
}

# draft_replacements MODE UID GID GROUP NAME...: these drafts also get all else that the old files have.
draft_replacements() {
  final_mode=$1 final_uid=$2 final_gid=$3 draft_group=$4
  shift 4
  note_permissions "$final_mode" "$final_uid" "$final_gid" "$@"
  [ -n "$attribute_method" ] || choose_attribute_method
  if [ "$attribute_method" != singly ] && chown -h "$final_uid:$final_gid" "$@" && copy_old_attributes "$@" &&
    chmod "$final_mode" "$@"; then
    return
  fi 2>/dev/null
  for draft_name; do redraft "${draft_name#./}"; done
}

# GNU's cp copies the attributes of many files at once. Without it, that many can be drafted at once
# only if there are none to copy.
choose_attribute_method() {
  if "$has_flags"; then
    attribute_method=singly
  elif cp --attributes-only --version >/dev/null 2>&1; then
    attribute_method=together
  elif has_selinux chcon || [ -n "$(list_attributes 2>/dev/null)" ]; then
    attribute_method=singly
  else
    attribute_method=none
  fi
}

list_attributes() {
  on_listed "$sent/touched" ls -ldn | awk 'length($1) > 10'
  if have getfattr; then on_listed "$sent/touched" getfattr -d -m -; fi
  if have getfacl; then on_listed "$sent/touched" getfacl -s; fi
  if have getcap; then on_listed "$sent/touched" getcap; fi
}

# copy_old_attributes NAME... It comes after chown, which takes a program's capabilities away.
copy_old_attributes() {
  [ "$attribute_method" = together ] || return 0
  for old_name; do
    shift
    set -- "$@" "../../$old_name"
  done
  if has_selinux chcon; then set -- --preserve=context "$@"; fi
  cp --attributes-only --preserve=mode,xattr "$@" .
}

# redraft NAME: has the task `file` write the draft, which takes a dozen programs. It keeps every
# attribute, or says which one it cannot.
redraft() {
  path=$here/$1 wanted=$sent/content/$draft_group/$1 stage=..
  read_entry "$path" || changed_meanwhile
  kind=$entry_kind mark=$entry_mark
  [ "$kind" = file ] || changed_meanwhile
  hash_of "$wanted"
  wanted_sha256=$file_sha256
  write_draft
  attempt mv -f "$draft" "./$1" || io_failed "write $path"
}

# validate_draft NAME SHA256
validate_draft() {
  path=$here/$1 folder=$here/ stage=$here/$stage_name wanted_sha256=$2
  draft=$stage/ready/$1
  cd / && run_validator
  verify_draft "The validate command altered the new content, so $path was left as it was." \
    "give a command that only reads the file"
  attempt mv -f "$draft" "$stage/ready/" || io_failed "write $path"
}

# After a crash of the machine, a file must not have its new name without its content.
flush_drafts() {
  if [ "$expected_files" -le "$MAX_FLUSHED_FILES" ]; then
    attempt on_listed "$sent/content_paths" sync || io_failed "write $destination"
  else
    sync -f "$here/" 2>/dev/null || sync
  fi
}
