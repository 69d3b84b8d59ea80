# Completions for Volley, which says itself what may come next.
_volley() {
  local kind word _label
  COMPREPLY=()
  {
    IFS= read -r kind
    # The words come quoted. They must not pass through `compgen -W`, which would expand them.
    while IFS=$'\t' read -r word _label; do
      COMPREPLY+=("$word")
    done
  } < <(
    VOLLEY_LINE=$COMP_LINE VOLLEY_LINE_TO_CURSOR=${COMP_LINE:0:COMP_POINT} VOLLEY_REPLACED=$2 \
      command volley completions bash --offer 2>/dev/null </dev/null
  )
  case $kind in
  files) ;;
  folders) compopt +o default -o dirnames ;;
  *)
    compopt +o default
    if [[ ${COMPREPLY[0]-} == *= ]]; then compopt -o nospace; fi
    ;;
  esac 2>/dev/null
  return 0
}
complete -o default -F _volley volley
