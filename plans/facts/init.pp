# @summary Gather facts, and store them on the targets for later steps
#
# A target that cannot be reached does not fail the plan; it is in the result's error_set.
#
# @param targets The machines to look at.
# @param facter Which of Facter's facts to add, as for the task.
plan facts(TargetSpec $targets, Optional[Enum['none', 'basic', 'all']] $facter = undef) {
  $results = run_task('facts', $targets, 'facter' => $facter, '_catch_errors' => true)
  $results.ok_set.each |$result| {
    add_facts($result.target, $result.value - ['_output', 'changed', 'warnings'])
  }
  return $results
}
