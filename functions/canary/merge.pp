# Returns the results of both sets, in their order.
function canary::merge(ResultSet $first, ResultSet $second) {
  ResultSet($first.results + $second.results)
}
