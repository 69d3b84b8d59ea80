syntax: jinja
description: Check all targets, then upgrade their packages on a canary and in growing batches, and reboot those that need it

parameters:
  targets:
    type: TargetSpec
    description: The machines, in the order of their turns.
  security:
    type: Boolean
    description: Upgrade only the packages that have a security fix.
    default: false
  exclude:
    type: Optional[Variant[String[1], Array[String[1]]]]
    description: Packages to leave as they are; names, or patterns with * and ?.
  batch:
    type: Variant[Integer, String, Array[Variant[Integer, String]]]
    description: The sizes of the batches, as counts or percentages. The last one repeats.
    default: [1, 10%, 25%]
  max_failures:
    type: 'Variant[Integer[0], Pattern[/\A(100|[0-9]{1,2}(\.[0-9]{1,2})?)%\z/]]'
    description: How many targets may fail, in the checks and the rollout together; a count or a percentage.
    default: 0
  pause:
    type: Variant[Numeric, Enum[confirm]]
    description: Seconds between batches, or confirm to be asked.
    default: 0
  reboot:
    type: Boolean
    description: Reboot a target that needs it, for these upgrades or for earlier ones.
    default: true
  reboot_timeout:
    type: Integer[0, 86400]
    description: Seconds for a target to come back, and as many again for its boot to end.
    default: 600
  health:
    type: Optional[String[1]]
    description: A command that succeeds on a target once it is well.
  health_timeout:
    type: Integer[0]
    description: Seconds for which health is tried again.
    default: 60
  drain:
    type: Optional[String[1]]
    description: A command that takes a target out of service first. It gets TARGET_NAME and TARGET_HOST, and must be safe to repeat.
  admit:
    type: Optional[String[1]]
    description: A command that puts a healthy target back into service, with the same variables.
  balancer:
    type: Optional[TargetSpec]
    description: The one machine on which drain and admit run. By default, they run on the target itself.
  allow_removals:
    type: Boolean
    description: Allow upgrades that remove or replace other packages.
    default: false
  manager_options:
    type: Optional[Sensitive[String[1]]]
    description: More options for the package manager, as for the task package.
  min_free_mb:
    type: Optional[Integer[0, 2147483647]]
    description: Free space that an upgrade needs, as for the task package.
  lock_timeout:
    type: Optional[Integer[0, 2147483647]]
    description: Seconds to wait for the package manager's lock, as for the task package.

steps:
  - fail: drain and admit go together, or targets would stay out of service; give both
    when: "{{ (drain is none) != (admit is none) }}"
  - fail: balancer has no effect without drain and admit; add those, or leave it out
    when: "{{ balancer is not none and drain is none }}"
  - fail: balancer must be one machine; for several, write a rollout of your own
    when: "{{ balancer is not none and get_targets(balancer) | length != 1 }}"

  # Every target is checked, however many fail, so that one run names all that must be fixed.
  - name: ready
    description: preflight
    targets: "{{ targets }}"
    rollout:
      max_failures: 100%
      steps:
        - task: preflight
          parameters: {require_root: true, min_free_mb: 0}
        - name: trial
          description: a trial of the upgrade
          task: package
          noop: true
          parameters: &wanted
            action: upgrade
            all: true
            security: "{{ security }}"
            exclude: "{{ exclude }}"
            allow_removals: "{{ allow_removals }}"
            manager_options: "{{ manager_options }}"
            min_free_mb: "{{ min_free_mb }}"
            lock_timeout: "{{ lock_timeout }}"
        - description: a trial of the reboot
          task: reboot::stage
          noop: true
          parameters: {stage: check}
          when: "{{ reboot and trial.reboot_required }}"

  - name: budget
    eval: >-
      {{ (ready.count * ((max_failures[:-1] | float * 100) | round | int) // 10000
          if max_failures is string else max_failures) - ready.error_set.count }}

  - fail: >-
      nothing was changed, as preflight failed on {{ ready.error_set.names | join(', ') }};
      fix that, or leave them out with --exclude
    when: "{{ budget < 0 }}"

  - name: patched
    description: patching
    targets: "{{ ready.ok_set }}"
    rollout:
      batch: "{{ batch }}"
      max_failures: "{{ budget }}"
      pause: "{{ pause }}"
      # Each target is drained and admitted even if the trial has found nothing to do. An upgrade may
      # have come out since, or an interrupted run may have left the target drained.
      steps:
        - name: drained
          description: drain
          command: "{{ drain }}"
          changed_when: false
          targets: &delegate "{{ balancer or target }}"
          env_vars: &identity {TARGET_NAME: "{{ target.name }}", TARGET_HOST: "{{ target.host }}"}
          idempotent: true
          when: "{{ drain is not none }}"
        - name: upgrade
          description: upgrade
          task: package
          parameters: *wanted
        - message: "{{ upgrade.message }}"
        # The target itself tells whether a reboot is owed, so one that an earlier run did not live to
        # make is made now.
        - name: rebooted
          description: reboot
          plan: reboot
          parameters: {reconnect_timeout: "{{ reboot_timeout }}"}
          when: "{{ reboot and upgrade.reboot_required }}"
        - name: booted
          description: the end of the boot
          task: package::booted
          parameters: {timeout: "{{ reboot_timeout }}"}
          when: "{{ reboot and upgrade.reboot_required }}"
        - message: needs a reboot, which reboot=false has left out
          when: "{{ upgrade.reboot_required and not reboot }}"
        - name: healthy
          description: health
          command: "{{ health }}"
          changed_when: false
          wait: {timeout: "{{ health_timeout }}", interval: 2}
          when: "{{ health is not none }}"
        # There is no rollback, so `always` would put a target that has failed back into service.
        - name: admitted
          description: admit
          command: "{{ admit }}"
          changed_when: false
          targets: *delegate
          env_vars: *identity
          idempotent: true
          when: "{{ admit is not none }}"

return: "{{ ready.error_set.results + patched.results }}"
