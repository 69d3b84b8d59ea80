# Runs the `validate` command. The candidate's name reaches it in a variable, never as code.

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

run_validator() {
  VOLLEY_CANDIDATE=$candidate sh -c "$validator" </dev/null >"$scratch/validator" 2>&1
  validate_status=$?
  [ "$validate_status" != 0 ] || return 0
  validate_output=
  validate_hint="correct the content; show_diff is false, so what the command printed is withheld"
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

# Its last 4 KiB, with the file's own name in place of the candidate's random one.
validator_output() {
  tail -c 4096 "$scratch/validator" | tr -d '\000' | FROM=${candidate##*/} TO=${path##*/} awk '{
    for (rest = $0; at = index(rest, ENVIRON["FROM"]); rest = substr(rest, at + length(ENVIRON["FROM"]))) {
      printf "%s%s", substr(rest, 1, at - 1), ENVIRON["TO"]
    }
    print rest
  }'
}
