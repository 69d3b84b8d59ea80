# The task `file` for the driver: what is at a path, and how that differs from the request.
#
# Reading the libraries would take longer than looking at a file. So change.sh is loaded only once
# something differs, and those for edits, links and `validate` only if the request has a use for them.

# How long it waits for another run that is changing the same path.
FILE_CLAIM_SECONDS=120

load volley/driver.sh volley/parameters.sh volley/scratch.sh volley/checksum.sh
load file/entry.sh file/request.sh file/secrecy.sh file/source.sh

sha256='' backup_path='' diff='' diff_of=none printed='' claim='' own_uid='' edit_kind='' link_old_to=''

report_state() {
  "$changed" || diff=
  # The rest of an edited file may be well known, so guesses at a secret could be tried against this.
  [ -z "$edit_kind" ] || [ -z "$secret_content" ] || sha256=
  field_text sha256 "$sha256"
  field_text backup_path "$backup_path"
  field_text diff "$diff"
  field_text old_to "$link_old_to"
}

report_abort() { report_state; }

file_ensure() {
  if is_edit; then load file/edit.sh; fi
  case $want_ensure in link | absent) load file/link.sh ;; esac
  [ -z "$want_validate" ] || load file/validate.sh
  read_request
  folder=${path%/*}/
  checks_advice="let it finish"
  converge file "$FILE_CLAIM_SECONDS"
}

file_observe() {
  look
  sha256=
  case $want_ensure in link | absent) observe_link ;; esac
  [ "$kind:$want_ensure" = file: ] || return 0
  if [ -n "$edit_kind" ]; then
    observe_edited_file
  elif [ -r "$path" ] || { [ -n "$wanted" ] && ! "$applied"; }; then
    hash_of "$path"
    sha256=$file_sha256
  else
    # A mode may keep even its owner from reading a file. Its draft was read, or its old self.
    sha256=$wanted_sha256
  fi
}

# Sets kind, mode, uid, gid, links, size and mark. What cannot be seen is not taken to be missing.
look() {
  if read_entry "$path"; then
    kind=$entry_kind mode=$entry_mode uid=$entry_uid gid=$entry_gid links=$entry_links size=$entry_size mark=$entry_mark
    return
  fi
  kind=missing mode='' uid='' gid='' links='' size=0 mark=''
  case $printed in
    *': No such file or directory' | *': Not a directory') ;;
    *) io_failed "read $path" ;;
  esac
}

file_compare() {
  [ "$kind" != special ] || wrong_type
  # Whoever may write in the folder could have put a link there, to turn the change on another file.
  [ "$kind" != link ] || [ "$want_ensure" = absent ] || [ "$want_ensure" = link ] || wrong_type
  compare_permissions
  case $want_ensure:$kind:${wanted:+content} in
    absent:missing:*) settled "$path is already absent" ;;
    absent:*)
      load file/change.sh
      intend_removal
      ;;
    link:*) compare_link ;;
    directory:file:* | *:folder:content) wrong_type ;;
    directory:missing:*)
      load file/change.sh
      intend_new_folder
      ;;
    *:content) if [ -n "$edit_kind" ]; then compare_edit; else compare_content; fi ;;
    *:missing:*)
      refuse file-not-found "$path does not exist, so it has no permissions to set." \
        "give content, source or ensure=directory to make it"
      ;;
    *) compare_permissions_alone ;;
  esac
}

# Sets $differences, as words, and the final_mode, final_uid and final_gid that are to be. Each is
# empty where a new file or folder is to have what the system gives it.
compare_permissions() {
  final_mode=${want_mode:-$mode} final_uid=${want_uid:-$uid} final_gid=${want_gid:-$gid}
  differences=
  [ "$final_mode" = "$mode" ] || differences=", mode $want_mode"
  [ "$final_uid" = "$uid" ] || differences="$differences, owner $want_owner"
  [ "$final_gid" = "$gid" ] || differences="$differences, group $want_group"
  differences=${differences#, }
}

wrong_type() {
  case $kind in
    file) refuse wrong-file-type "$path is a file, not a folder." "remove it with ensure=absent, or correct path" ;;
    folder) refuse wrong-file-type "$path is a folder, not a file." "put the file's own name in path" ;;
    link)
      refuse wrong-file-type "$path is a link to $(readlink "$path")." \
        "put where it leads in path, or remove it with ensure=absent"
      ;;
    *) refuse wrong-file-type "$path is a device, a pipe or a socket." "correct path; this task leaves those alone" ;;
  esac
}

require_folder() {
  [ -d "$folder" ] || refuse parent-missing "The folder of $path does not exist." \
    "make it first, with ensure=directory"
}

compare_content() {
  require_folder
  [ -n "$wanted_sha256" ] || hash_wanted_content
  guard_secret_content
  if [ "$sha256" = "$wanted_sha256" ]; then
    compare_permissions_alone
  else
    load file/change.sh
    intend_content
  fi
}

compare_permissions_alone() {
  diff='' diff_of=none
  if [ -z "$differences" ]; then
    settled "$path is already as wanted"
  else
    load file/change.sh
    intend_permissions
  fi
}
