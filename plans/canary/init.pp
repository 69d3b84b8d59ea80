# @summary Run a task, a command or a script on a few targets, and on the rest only if those succeed
#
# The first targets, the canaries, are picked at random. The plan returns a result for every target.
#
# @param targets The machines.
# @param task The task to run. Give exactly one of task, command and script.
# @param command The command to run.
# @param script The script to run.
# @param params The task's parameters, and options such as _run_as or a script's arguments.
# @param canary_size How many targets go first.
plan canary(
  TargetSpec        $targets,
  Optional[String]  $task        = undef,
  Optional[String]  $command     = undef,
  Optional[String]  $script      = undef,
  Hash[String, Any] $params      = {},
  Integer[0]        $canary_size = 1,
) {
  [$function, $object] = volley::chosen_action($task, $command, $script, 'canary/invalid-params')
  [$canaries, $others] = canary::random_split(volley::selected_targets($targets), $canary_size)
  $options = $params + { '_catch_errors' => true }

  $first = call($function, $object, $canaries, $options)
  # Only a resume with --exclude can leave out targets that have been picked.
  if $first.empty and !$canaries.empty and !$others.empty {
    fail_plan(
      'Every canary is excluded, so the other targets were left alone. Start a new run, which picks other canaries.',
      'canary/invalid-params',
    )
  }
  $second = if $first.ok and !$others.empty { call($function, $object, $others, $options) } else { canary::skip($others) }

  $results = canary::merge($first, $second)
  unless $results.ok {
    $message = if $first.ok {
      "The canaries succeeded, but ${second.error_set.count} of the ${second.count} other targets failed."
    } else {
      "${first.error_set.count} of ${first.count} canaries failed, so ${second.count} other targets were skipped."
    }
    fail_plan($message, 'bolt/run-failure', { 'action' => $function, 'object' => $object, 'result_set' => $results })
  }
  return $results
}
