# The parameters `line` and `block`: works out a file's new content from its old.
#
# The result then takes the same way as `content`, and so has its validation, backup and secrecy.
# It replaces only the very bytes that it was made from; if the file has changed, the task starts over.

load volley/deadline.sh

EDIT_MAX_BYTES=16777216
EDIT_SECONDS=30
# The status with which the last step says that another process got there first.
EDIT_OVERTAKEN=75

edit_removes=false edit_made_from=none

# Sets $edit_kind to line or block. It takes ensure=absent for itself, so that nothing further on can
# remove the file.
check_edit_request() {
  [ -z "$edit_has_line$edit_match" ] || edit_kind=line
  if [ -n "$edit_has_block$edit_marker" ]; then
    [ -z "$edit_kind" ] || invalid block "and marker cannot be given with line or match"
    edit_kind=block
  fi
  [ -z "$wanted" ] || invalid "$edit_kind" "cannot be given with content or source"
  case $want_ensure in
    '') ;;
    absent) edit_removes=true want_ensure='' secret_content='' ;;
    *) invalid ensure "can only be absent with line or block" ;;
  esac
  if "$edit_removes" && [ "$edit_creates" = true ]; then warn "The parameter create has no effect with ensure=absent."; fi
  if [ "$edit_kind" = line ]; then check_line_request; else check_block_request; fi
  need_scratch
  translate_pattern match "$edit_match"
  translate_pattern after "$edit_after"
  translate_pattern before "$edit_before"
  printf '%s' "$edit_text" 2>/dev/null >"$scratch/text" || edit_out_of_room
  wanted=$scratch/edited
}

# One line break at its end is dropped, since YAML and files tend to bring one.
check_line_request() {
  if [ -z "$edit_has_line" ]; then
    "$edit_removes" || invalid match "needs line, or ensure=absent"
    return
  fi
  edit_return=$(printf '\r')
  edit_text=${edit_text%"$NEWLINE"}
  edit_text=${edit_text%"$edit_return"}
  case $edit_text in
    '' | *"$NEWLINE"* | *"$edit_return"*) invalid line "must be one line that is not empty; for several, give block" ;;
  esac
}

check_block_request() {
  case $edit_marker in
    *'{mark}'*) ;;
    *) invalid marker "must be a comment that names the block and has {mark} for BEGIN and END, such as '# {mark} shop'" ;;
  esac
  [ -n "$edit_has_block" ] || "$edit_removes" || invalid marker "needs block, or ensure=absent"
}

# translate_pattern PARAMETER PATTERN: leaves it in a file for grep, so that it is in no argument list.
translate_pattern() {
  [ -n "$2" ] || return 0
  if ! edit_pattern=$(PATTERN=$2 awk -f "$PT__installdir/file/tasks/lib/pattern.awk"); then
    detail_text hint "put a backslash before punctuation that stands for itself; the manual's page on file lists what is supported"
    [ -n "$edit_pattern" ] || invalid "$1" "is a regular expression that ends too early"
    invalid "$1" "is a regular expression that cannot be used from '$edit_pattern' on"
  fi
  printf '%s\n' "$edit_pattern" 2>/dev/null >"$scratch/$1.pattern" || edit_out_of_room
}

edit_out_of_room() { refuse tmpdir-failed "Could not work on a copy of $path in $scratch_parent." "make room there, or set TMPDIR"; }

# Sets $sha256 from a copy, so that an edit is made from the very bytes whose checksum is taken.
observe_edited_file() {
  sha256=$wanted_sha256
  # A mode may keep even its owner from reading a file.
  if "$applied" && [ ! -r "$path" ]; then return; fi
  sha256=
  [ "$size" -le "$EDIT_MAX_BYTES" ] || refuse_as_not_text "is larger than 16 MiB"
  if [ "$edit_made_from" = none ] && [ -r "$path" ]; then
    copy_edited_file
  else
    hash_of "$path"
    [ "$file_sha256" = "$edit_made_from" ] || { "$applied" && [ "$file_sha256" = "$wanted_sha256" ]; } || copy_edited_file
  fi
  sha256=$file_sha256
  "$applied" && [ "$sha256" != "$wanted_sha256" ] || return 0
  # Another edit has followed ours already. That is no fault, as long as ours is still there.
  make_edit
  [ "$edit_action" != none ] || sha256=$wanted_sha256
}

copy_edited_file() {
  edit_made_from=none
  save_output "$scratch/original" cat "$path" || edit_out_of_room
  hash_of "$scratch/original"
}

refuse_as_not_text() { refuse file-not-text "$path $1, so it was not edited." "correct path, or give the whole file as content or source"; }

compare_edit() {
  if [ "$kind" = missing ]; then
    if "$edit_removes"; then
      settled "$path does not exist, so it has no such $edit_kind"
      return
    fi
    [ "$edit_creates" = true ] ||
      refuse file-not-found "$path does not exist, so it cannot be edited." "correct path, or give create=true to make it"
    true >"$scratch/original"
  fi
  if [ "$edit_made_from" != "$sha256" ]; then
    make_edit
    edit_made_from=$sha256 wanted_sha256=''
    [ "$edit_action" != none ] || wanted_sha256=$sha256
  fi
  compare_content
}

# Writes $wanted, and sets edit_action to none, add, replace or remove, and edit_number.
make_edit() {
  [ "$(tr -cd '\000' <"$scratch/original" | wc -c)" -eq 0 ] || refuse_as_not_text "is binary, or in an encoding such as UTF-16"
  find_fitting_lines match "$edit_match"
  find_fitting_lines after "$edit_after"
  find_fitting_lines before "$edit_before"
  save_output "$wanted" run_editor || edit_out_of_room
  read -r edit_action edit_number edit_numbers <"$scratch/verdict" || edit_out_of_room
  case $edit_action in none | add | replace | remove) ;; *) refuse_edit ;; esac
}

run_editor() {
  edit_is_for_sshd=0 edit_ends_in_break=0
  case $path in */sshd_config | */sshd_config.d/*) edit_is_for_sshd=1 ;; esac
  [ -n "$(tail -c 1 "$scratch/original")" ] || edit_ends_in_break=1
  FOLDER=$scratch MARKER=$edit_marker awk -v kind="$edit_kind" -v removes="${edit_removes#false}" \
    -v has_after="${edit_after:+1}" -v has_before="${edit_before:+1}" -v is_for_sshd="$edit_is_for_sshd" \
    -v ends_in_break="$edit_ends_in_break" -f "$PT__installdir/file/tasks/lib/edit.awk"
}

# find_fitting_lines PARAMETER PATTERN. grep does this, since the awks disagree about regular expressions.
find_fitting_lines() {
  true >"$scratch/$1.fits"
  [ -n "$2" ] || return 0
  # shellcheck disable=SC2016
  save_output "$scratch/lines" awk 'NR == 1 && index($0, "\357\273\277") == 1 { $0 = substr($0, 4) } { sub(/\r$/, ""); print }' \
    "$scratch/original" || edit_out_of_room
  within "$EDIT_SECONDS" grep -a -n -E -f "$scratch/$1.pattern" "$scratch/lines" >"$scratch/$1.fits" 2>"$scratch/grep"
  case $? in
    0 | 1) ;;
    "$TIMED_OUT") invalid "$1" "takes too long to try on $path; make it simpler" ;;
    *) io_failed "try $1 on $path" "$(head -n 1 "$scratch/grep")" ;;
  esac
}

# No message quotes the file, which may be private.
refuse_edit() {
  case $edit_action in
    several-*)
      detail_text parameter "${edit_action#*-}"
      edit_hint="make it fit only one, or narrow the search with after and before"
      [ "$edit_action" = several-match ] || edit_hint="make it fit only one"
      refuse match-ambiguous "The parameter ${edit_action#*-} fits $edit_number lines of $path ($edit_numbers), so it was left as it was." "$edit_hint"
      ;;
    no-anchor)
      refuse match-not-found "The parameter after fits no line of $path, so it was left as it was." "add that line first, or correct after"
      ;;
    damaged)
      refuse markers-damaged "The block's markers in $path ($edit_numbers) are not one BEGIN and then one END, so it was left as it was." \
        "put them right by hand; without both, there is no telling where the block ends"
      ;;
    in-match-block)
      refuse place-ambiguous "In $path, the $edit_kind would be part of the Match block that starts at line $edit_number, so it was left as it was." \
        "give before='^\\s*Match\\s' for all connections, or name a Match line with after"
      ;;
    marker-in-block) invalid block "cannot hold its own marker" ;;
    lone-return) refuse_as_not_text "has a carriage return inside line $edit_number" ;;
    *) refuse_as_not_text "is not in UTF-8, and the $edit_kind is not plain ASCII" ;;
  esac
}

# intend_edit OBJECT
intend_edit() {
  case $kind:$edit_action:$edit_kind:$edit_number in
    missing:*) set -- create created "$1" ;;
    *:add:*) set -- add added "the $edit_kind to $1" ;;
    *:replace:line:*) set -- replace replaced "line $edit_number of $1" ;;
    *:replace:*) set -- replace replaced "the block in $1" ;;
    *:block:* | *:1) set -- remove removed "the $edit_kind from $1" ;;
    *) set -- remove removed "$edit_number lines from $1" ;;
  esac
  intend_with write_edit "$1 $3" "$2 $3"
}

write_edit() {
  prepare_replacement
  printed=$(rename_unless_overtaken 2>&1)
  set -- $?
  if [ "$1" = "$EDIT_OVERTAKEN" ]; then
    discard_drafts
    return 1
  fi
  finish_replacement "$1"
}

# This runs in a subshell, which can hold a claim of its own. That one lies beside the file, since the
# driver's is only root's, and goes by how the path is spelt.
rename_unless_overtaken() {
  hash_text "${path##*/}"
  CLAIMS=$folder claim_link=''
  claim_take ".volley-file.$text_sha256" "edit it" || return "$EDIT_OVERTAKEN"
  hash_file "$path"
  if [ "$file_sha256" = "$sha256" ]; then mv -f "$draft" "$path"; else (exit "$EDIT_OVERTAKEN"); fi
  set -- $?
  claim_release
  return "$1"
}
