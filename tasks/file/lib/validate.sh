# Runs the `validate` command. The draft's name reaches it in a variable, never as code.

load volley/locale.sh

MIRROR_SECONDS=30

# Sets $validator: the command, with each %s turned into one word whatever quotes it stands in.
prepare_validator() {
  validator=$(COMMAND=$want_validate awk -v single="'" 'BEGIN {
    word = "${VOLLEY_CANDIDATE+\"$VOLLEY_CANDIDATE\"}"
    for (rest = ENVIRON["COMMAND"]; rest != ""; rest = substr(rest, size + 1)) {
      text = substr(rest, 1, size = 1)
      if (rest ~ /^%%s/) { text = "%s"; size = 3 }
      else if (rest ~ /^%s/) { text = quote == single ? single word single : word; size = found = 2 }
      else if (text == "\\" && quote != single) text = substr(rest, 1, size = 2)
      else if (text == quote) quote = ""
      else if (quote == "" && (text == single || text == "\"")) quote = text
      printf "%s", text
    }
    exit !found
  }') || invalid validate "must contain %s, which stands for the file to check"
}

# A validator may go by the file's name, and may look for others beside and above it. So the draft
# gets that name in a mirror of its folders, where all else is a link to the real thing.
mirror_draft() {
  find_real_folder "$folder"
  mirror=$stage/root
  { attempt mkdir -p "$mirror$real_folder" && attempt mv "$draft" "$mirror$real_folder/${path##*/}"; } ||
    io_failed "write $path"
  draft=$mirror$real_folder/${path##*/}
  while :; do
    # shellcheck disable=SC2016
    within "$MIRROR_SECONDS" find "$real_folder/" -mindepth 1 -maxdepth 1 ! -name '.volley-file.*' \
      -exec sh -c 'ln -s "$@" "$0"' "$mirror$real_folder/" {} + 2>/dev/null
    [ -n "$real_folder" ] || break
    real_folder=${real_folder%/*}
  done
  # The draft has its final permissions by now, and a validator may drop its privileges.
  chmod go+x "$stage"
}

run_validator() {
  mirror_draft
  (use_host_locale && VOLLEY_CANDIDATE=$draft exec sh -c "$validator") </dev/null >"$scratch/validator" 2>&1
  validate_status=$?
  [ "$validate_status" != 0 ] || return 0
  validate_output=
  validate_hint="correct the content; what the command printed is withheld, as the content has a secret or show_diff is false"
  if [ "$show_diff" != false ]; then
    validate_output=$(validator_output)
    validate_hint="correct the content, or the validate command"
  fi
  case $validate_status in
    126 | 127) validate_hint="check that the validate command is installed, and on the PATH" ;;
  esac
  detail exit_code "$validate_status"
  detail_text output "$validate_output"
  refuse validation-failed \
    "The validate command ended with $validate_status, so $path was left as it was.${validate_output:+$NEWLINE$validate_output}" \
    "$validate_hint"
}

# Its last 4 KiB, with the real paths in place of the mirror's.
validator_output() {
  tail -c 4096 "$scratch/validator" | tr -d '\000' | FROM=$mirror awk '{
    for (rest = $0; at = index(rest, ENVIRON["FROM"]); rest = substr(rest, at + length(ENVIRON["FROM"]))) {
      printf "%s", substr(rest, 1, at - 1)
    }
    print rest
  }'
}
