# Returns, for each field of the results and each of its values, how many targets gave that value.
function aggregate::count(ResultSet $results) {
  $fields = aggregate::targets($results).map |$field, $values| {
    [$field, Hash($values.map |$text, $names| { [$text, $names.length] })]
  }
  Hash($fields)
}
