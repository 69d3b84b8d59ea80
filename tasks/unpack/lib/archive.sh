# Fetches the archive, and unpacks it as $tree in the stage, which is the current folder.
#
# Nothing is extracted until the tool's own listing has shown that no entry can be written outside.
# Where links lead, and what kinds of entry there are, is then judged from the files themselves.

ARCHIVE_SECONDS=3600

archive_is_unpacked=false archive_locale=C

# The tools take further options from these, and cd further places.
unset CDPATH TAR_OPTIONS UNZIP UNZIPOPT GZIP BZIP BZIP2 XZ_OPT XZ_DEFAULTS

# Sets $archive_name for messages. None quotes a URL, which may hold a password.
check_archive_source() {
  case $want_source in
    /*) archive_name=$want_source ;;
    http://?* | https://?*)
      load volley/download.sh
      expect_url source "$want_source"
      describe_url "$want_source"
      archive_name=$url_shown
      [ -n "$want_sha256" ] || invalid sha256 "is needed with a URL, to tell without a download whether the archive is unpacked"
      ;;
    *) invalid source "must be an http:// or https:// URL, or an absolute path on the target" ;;
  esac
}

require_local_archive() {
  [ -f "$want_source" ] && [ -r "$want_source" ] && return
  refuse source-invalid "$want_source is not a readable file on the target." "upload it first, or give a URL"
}

hash_local_archive() {
  require_local_archive
  hash_of "$want_source" "$want_source"
  want_sha256=$file_sha256
}

unpack_archive() {
  fetch_archive
  # In the C locale, unzip and the BSDs' tar rewrite or refuse names that are not ASCII.
  archive_locale=$(locale -a 2>/dev/null | grep -i -E '^(C|en_US)\.utf-?8$' || locale -a 2>/dev/null | grep -i -E '\.utf-?8$')
  archive_locale=${archive_locale%%"$NEWLINE"*}
  attempt mkdir all new || io_failed "write in $stage_place"
  case $(od -An -tx1 -N6 archive | tr -d ' \n') in
    504b0304* | 504b0506*) extract_zip ;;
    1f8b*) decompress gzip && extract_tar ;;
    425a683?3141) decompress bzip2 && extract_tar ;;
    fd377a585a00) decompress xz && extract_tar ;;
    28b52ffd* | 502a4d18*) decompress zstd && extract_tar ;;
    *) extract_tar ;;
  esac
  rm -f archive
  set_tree_permissions
  strip_folders
  survey_folder "$tree" "$scratch/archive.list"
  [ -s "$scratch/archive.list" ] || refuse_as_damaged "it is empty"
  save_output "$scratch/fault" awk -f "$PT__installdir/unpack/tasks/lib/links.awk" "$scratch/archive.list" || out_of_scratch_room
  refuse_any_fault
  archive_is_unpacked=true
}

# A local file is copied too: the bytes that were checked are then the bytes that are unpacked.
fetch_archive() {
  case $want_source in
    /*)
      require_local_archive
      attempt dd if="$want_source" of=archive bs=1048576 || io_failed "copy $want_source to $stage_place"
      ;;
    *)
      download_has_checksum=true download_folder=$stage_place
      download "$want_source" archive
      true >>archive
      ;;
  esac
  hash_of archive "$archive_name"
  require_checksum "$want_sha256" "$archive_name"
}

refuse_as_damaged() {
  refuse archive-invalid "$archive_name is not a sound tar or zip archive: $1." "check source, and that the file arrived whole"
}

refuse_as_unsafe() {
  refuse archive-unsafe "Nothing was unpacked from $archive_name, because $1." \
    "do not trust this archive; if it is your own, pack it again without that entry"
}

# The file has the reason, or is empty.
refuse_any_fault() { [ ! -s "$scratch/fault" ] || refuse_as_unsafe "$(cat "$scratch/fault")"; }

require_tool() {
  have "$1" && return
  detail_text tool "$1"
  refuse tool-missing "$archive_name needs $1, which the target does not have." "install the package that has $1 first"
}

# run_archiver OUTPUT PROGRAM ARG...: leaves its complaints in $printed.
run_archiver() {
  archiver_output=$1
  shift
  within "$ARCHIVE_SECONDS" env LC_ALL= LANG=C LC_MESSAGES=C LC_TIME=C LC_CTYPE="${archive_locale:-C}" "$@" \
    >"$archiver_output" 2>"$scratch/complaints"
  archiver_status=$?
  printed=$(head -c 4096 "$scratch/complaints" | tr -d '\000' | grep -a .)
  return "$archiver_status"
}

archiver_failed() {
  [ "$archiver_status" != "$TIMED_OUT" ] || io_failed "unpack $archive_name" "it took more than an hour"
  case $printed in
    *'No space left'* | *'disk full'* | *'Wrote only'* | *'short write'*) io_failed "write in $stage_place" "No space left on device" ;;
    *'uota exceeded'*) io_failed "write in $stage_place" "Disk quota exceeded" ;;
  esac
  printed=${printed%%"$NEWLINE"*}
  refuse_as_damaged "${printed:-it cannot be read, and may be encrypted}"
}

# decompress PROGRAM. The tar file is read three times, and not every tar knows every compression.
decompress() {
  require_tool "$1"
  # Some of them go by the name.
  mv archive "archive.$1"
  run_archiver archive "$1" -d -c "archive.$1" || archiver_failed
  rm -f "archive.$1"
}

# list_archive OUTPUT PROGRAM ARG... Some tools list a name only after they have made it harmless.
list_archive() {
  run_archiver "$@"
  ! grep -a -q -i 'removing leading' "$scratch/complaints" || refuse_as_unsafe "a name in it is absolute, or has .. in it"
  [ "$archiver_status" = 0 ] || archiver_failed
}

# judge_listing FORMAT
judge_listing() {
  save_output "$scratch/fault" awk -v format="$1" -f "$PT__installdir/unpack/tasks/lib/listing.awk" || out_of_scratch_room
  refuse_any_fault
}

extract_tar() {
  require_tool tar
  list_archive names tar -t -f archive
  list_archive details tar -t -v -f archive
  # No tar notices that a file is cut off between two entries.
  [ "$(tail -c 512 archive | tr -d '\000' | wc -c)" -eq 0 ] || refuse_as_damaged "its end is missing"
  judge_listing tar
  run_archiver /dev/null tar -x -o --no-same-permissions -f archive -C all || archiver_failed
}

extract_zip() {
  require_tool unzip
  list_archive details unzip -qq -l archive
  judge_listing zip
  # Info-ZIP's would ask for a password at the terminal, and cut ;1 off a name. BusyBox's has neither option.
  case $(unzip -v 2>&1) in *Info-ZIP*) set -- -P '' -V ;; *) set -- ;; esac
  # Windows PowerShell makes archives with backslashes, which Info-ZIP's puts right with a warning.
  run_archiver /dev/null unzip -q "$@" archive -d all ||
    case $archiver_status:$printed in 1:*"$NEWLINE"*) false ;; 1:*'backslashes as path separators') ;; *) false ;; esac ||
    archiver_failed
  [ -z "$(find all -name '*\\*' 2>/dev/null)" ] || refuse tool-missing \
    "$archive_name has backslashes in its names, which this unzip does not take for slashes." "install Info-ZIP's unzip, or pack it again"
}

# An archive does not get to say who owns a file, runs as its owner, or may write to it.
set_tree_permissions() {
  {
    attempt chmod -R u+rX,go-w,ug-s all && attempt find all -type d ! -perm -200 -exec chmod u+w {} + &&
      { [ -z "$want_uid$want_gid" ] || attempt chown -h -R "$want_uid${want_gid:+:$want_gid}" all; }
  } || io_failed "set the permissions of the new $path"
}

# Moves what is wanted to $tree. Unlike tar, it neither drops files nor mixes folders.
strip_folders() {
  strip_top=all strip_left=$want_strip
  while [ "$strip_left" != 0 ]; do
    # macOS adds these beside what it packs.
    strip_next=$(find "$strip_top" -mindepth 1 -maxdepth 1 ! -name __MACOSX ! -name '._*')
    if [ ! -d "$strip_next" ] || [ -L "$strip_next" ]; then
      refuse strip-mismatch "$archive_name does not have just one folder at level $((want_strip - strip_left + 1)), so strip=$want_strip would lose or mix up files." \
        "give strip=$((want_strip - strip_left)); a leading ./ does not count"
    fi
    strip_top=$strip_next strip_left=$((strip_left - 1))
  done
  tree=new/$folder_name
  # An archive that was made from an unpacked folder has that one's record.
  { attempt mv "$strip_top" "$tree" && attempt rm -rf "${tree:?}/$RECORD"; } || io_failed "write in $stage_place"
}
