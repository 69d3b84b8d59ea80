# @summary Reboot the targets, and wait until each answers with a new boot id
# @param targets The machines. All go down at once; in a rollout, each has its turn.
# @param message What the system tells its users and its log.
# @param reboot_delay Seconds from the request to the reboot.
# @param disconnect_wait Seconds allowed for going down.
# @param reconnect_timeout Seconds allowed for coming back.
# @param retry_interval Seconds between tries to reach a target.
# @param fail_plan_on_errors Fail if any target does. Otherwise go on with the rest, and return the failures too.
plan reboot(
  TargetSpec        $targets,
  Optional[String]  $message             = undef,
  Integer[1, 86400] $reboot_delay        = 1,
  Integer[0, 86400] $disconnect_wait     = 10,
  Integer[0, 86400] $reconnect_timeout   = 180,
  Integer[0, 86400] $retry_interval      = 1,
  Boolean           $fail_plan_on_errors = true,
) {
  # Failures are caught only on request, since a resume does not try a caught one again.
  $options = { '_catch_errors' => !$fail_plan_on_errors }

  # The boot ids are a step of their own, so that the journal has them before anything goes down.
  $before = run_task('reboot::stage', $targets, 'preflight', $options + { 'stage' => 'check', 'message' => $message })
  $boots = Hash($before.ok_set.map |$result| { [$result.target.name, $result['boot_id']] })

  $requested = run_task_with('reboot::stage', $before.ok_set, 'reboot', $options) |$target| {
    { 'stage' => 'request', 'old_boot' => $boots[$target.name], 'delay' => $reboot_delay, 'message' => $message }
  }

  # In a dry run, nothing is underway.
  $last = if $requested.ok_set.any |$result| { $result['underway'] } {
    $wait = { 'timeout' => $reboot_delay + $disconnect_wait + $reconnect_timeout, 'interval' => $retry_interval }
    run_task_with('reboot::stage', $requested.ok_set, 'a new boot id', $options + { '_wait' => $wait }) |$target| {
      { 'stage' => 'confirm', 'old_boot' => $boots[$target.name] }
    }
  } else {
    $requested.ok_set
  }
  return ResultSet($before.error_set.results + $requested.error_set.results + $last.results)
}
