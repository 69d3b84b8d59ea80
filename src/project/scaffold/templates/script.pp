# @summary Run a script on the targets
# @param targets --targets fills this one. Any other is given as NAME=VALUE.
plan @NAME@ (
  TargetSpec $targets,
) {
  return run_script(@SCRIPT@, $targets, 'arguments' => [])
}
