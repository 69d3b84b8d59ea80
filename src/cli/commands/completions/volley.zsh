#compdef volley
# Completions for Volley, which says itself what may come next.
_volley() {
  local typed="${(j: :)words[1,CURRENT-1]} $QIPREFIX$IPREFIX$PREFIX"
  local -a lines values labels options
  lines=("${(@f)$(VOLLEY_LINE="${(j: :)words}" VOLLEY_LINE_TO_CURSOR="$typed" \
    command volley completions zsh --offer 2>/dev/null </dev/null)}")
  case $lines[1] in
  files | folders)
    compset -P 1 '--[^=]#='
    if [[ $lines[1] == folders ]]; then _files -/; else _files; fi
    ;;
  words)
    shift lines
    values=("${(@)lines%%$'\t'*}")
    labels=("${(@)lines#*$'\t'}")
    [[ $values[1] == *= ]] && options+=(-S '')
    [[ ${(j::)labels} == *'  '* ]] && options+=(-l)
    # compadd quotes each value as it inserts it.
    compadd "${options[@]}" -d labels -a values
    ;;
  esac
}

if [[ $funcstack[1] == _volley ]]; then _volley "$@"; else compdef _volley volley; fi
