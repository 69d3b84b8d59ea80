# @summary Say hello, and see which system each target runs
# @param targets --targets fills this one. Any other is given as NAME=VALUE.
plan @NAME@ (
  TargetSpec $targets = 'localhost',
) {
  out::message('Hello from @NAME@')

  # Each action runs on all its targets at once. A failure stops the plan.
  return run_command('uname -sr', $targets)
}
