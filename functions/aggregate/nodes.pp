# This is Bolt's older name for aggregate::targets.
function aggregate::nodes(ResultSet $results) {
  aggregate::targets($results)
}
