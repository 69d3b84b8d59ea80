# Checks and unpacks parameters.
#
# Volley has checked each one against its type in the metadata, and filled in the defaults. What is
# left to check is what a type cannot say, such as that a value suits this platform.

# invalid NAME COMPLAINT
invalid() {
  detail_text parameter "$1"
  fail invalid-parameter "The parameter $1 $2."
}

# expect_count NAME VALUE. A leading zero would make the shell read the number as octal.
expect_count() {
  case $2 in
    '' | *[!0-9]* | 0?* | ???????????*) invalid "$1" "must be a whole number of up to ten digits" ;;
  esac
}

# expect_path NAME VALUE
expect_path() {
  case $2 in /*) ;; *) invalid "$1" "holds '$2', which is not an absolute path" ;; esac
}

# expect_service NAME VALUE
expect_service() {
  case $2 in
    [!A-Za-z0-9_]* | *[!A-Za-z0-9_.@:\\-]*) invalid "$1" "holds '$2', which is not a service's name" ;;
  esac
}

# read_list NAME VALUE [CHECK]: sets $list to the items, one a line, each passed by CHECK NAME ITEM.
# VALUE is one bare item, or a JSON array of strings and whole numbers.
read_list() {
  case $2 in
    \[*\]) list_parse "$1" "${2#?}" ;;
    *"$NEWLINE"*) invalid "$1" "cannot hold a line break" ;;
    *) list=$2 ;;
  esac
  each_line "$list" "${3:-:}" "$1"
}

list_parse() {
  list=
  list_rest=$2
  while [ "$list_rest" != ']' ]; do
    case $list_rest in
      [,[:space:]]*) list_rest=${list_rest#?} ;;
      [0-9]*)
        list_item=${list_rest%%[!0-9]*}
        list_rest=${list_rest#"$list_item"}
        list=$list$list_item$NEWLINE
        ;;
      \"*) list_parse_string "$1" ;;
      *) invalid "$1" "must be a list of strings or whole numbers" ;;
    esac
  done
}

list_parse_string() {
  list_rest=${list_rest#?}
  while :; do
    list_item=${list_rest%%[\"\\]*}
    list_rest=${list_rest#"$list_item"}
    list=$list$list_item
    case $list_rest in
      \"*) break ;;
      \\[\"\\/]*)
        list_rest=${list_rest#?}
        list=$list${list_rest%"${list_rest#?}"}
        list_rest=${list_rest#?}
        ;;
      *) invalid "$1" "must be a list of strings without control characters" ;;
    esac
  done
  list_rest=${list_rest#?}
  list=$list$NEWLINE
}
