# Returns the name of the function that runs the one action that is given, and that action.
function volley::chosen_action(
  Optional[String] $task,
  Optional[String] $command,
  Optional[String] $script,
  String           $error_kind,
) {
  $given = [['run_task', $task], ['run_command', $command], ['run_script', $script]].filter |$pair| { $pair[1] =~ String }
  unless $given.length == 1 {
    fail_plan('Give exactly one of the parameters task, command and script.', $error_kind)
  }
  $given[0]
}
