# @summary Run a task, a command or a script, and count the targets that gave each value of each field
# @param targets The machines.
# @param task The task to run. Give exactly one of task, command and script.
# @param command The command to run.
# @param script The script to run.
# @param params The task's parameters, and options such as _run_as or _catch_errors.
plan aggregate::count(
  TargetSpec        $targets,
  Optional[String]  $task    = undef,
  Optional[String]  $command = undef,
  Optional[String]  $script  = undef,
  Hash[String, Any] $params  = {},
) {
  [$function, $object] = volley::chosen_action($task, $command, $script, 'aggregate/invalid-params')
  return aggregate::count(call($function, $object, $targets, $params))
}
