syntax: jinja
description: Check all targets, then move a package to a version on a canary and in growing batches, and put back any target that fails

parameters:
  targets:
    type: TargetSpec
    description: The machines, in the order of their turns.
  name:
    type: String[1]
    description: The package.
  version:
    type: String[1]
    description: The version to move to, or latest.
  source:
    type: Optional[Sensitive[String[1]]]
    description: A package file to install in place of the repository's, as for the task package.
  sha256:
    type: Optional[String[1]]
    description: The SHA-256 that source must have.
  allow_downgrade:
    type: Boolean
    description: Allow a lower version than the installed one. A rollback may always downgrade.
    default: false
  batch:
    type: Variant[Integer, String, Array[Variant[Integer, String]]]
    description: The sizes of the batches, as counts or percentages. The last one repeats.
    default: [1, 10%, 50%]
  max_failures:
    type: 'Variant[Integer[0], Pattern[/\A(100|[0-9]{1,2}(\.[0-9]{1,2})?)%\z/]]'
    description: How many targets may fail, in the checks and the rollout together; a count or a percentage.
    default: 0
  pause:
    type: Variant[Numeric, Enum[confirm]]
    description: Seconds between batches, or confirm to be asked.
    default: 0
  service:
    type: Optional[String[1]]
    description: A service to restart, or start, after the change and after a rollback.
  health:
    type: Optional[String[1]]
    description: A command that succeeds on a target once it is well.
  health_timeout:
    type: Integer[0]
    description: Seconds for which health is tried again.
    default: 60
  rollback:
    type: Boolean
    description: Put a target that fails back on its old version, or remove the package if it had none.
    default: true
  rollback_source:
    type: Optional[Sensitive[String[1]]]
    description: Where an old version's file is, if no repository has it; {version} stands for that version.
  min_free_mb:
    type: Optional[Integer[0, 2147483647]]
    description: Free space that a change needs, as for the task package.
  lock_timeout:
    type: Optional[Integer[0, 2147483647]]
    description: Seconds to wait for the package manager's lock, as for the task package.

steps:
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
          task: package
          description: "a trial of {{ name }} {{ version }}"
          noop: true
          parameters: &wanted
            action: install
            name: "{{ name }}"
            version: "{{ version }}"
            source: "{{ source }}"
            sha256: "{{ sha256 }}"
            allow_downgrade: "{{ allow_downgrade }}"
            min_free_mb: "{{ min_free_mb }}"
            lock_timeout: "{{ lock_timeout }}"
        - task: package::available
          description: "the old version of {{ name }}, for a rollback"
          noop: true
          parameters:
            name: "{{ name }}"
            version: "{{ trial.old_version }}"
            source: "{{ rollback_source | unwrap | replace('{version}', trial.old_version) if rollback_source else none }}"
            lock_timeout: "{{ lock_timeout }}"
          when: "{{ rollback and trial.changed and trial.old_version is not none }}"

  - name: budget
    eval: >-
      {{ (ready.count * ((max_failures[:-1] | float * 100) | round | int) // 10000
          if max_failures is string else max_failures) - ready.error_set.count }}

  - fail: >-
      nothing was changed, as preflight failed on {{ ready.error_set.names | join(', ') }};
      fix that, or leave them out with --exclude
    when: "{{ budget < 0 }}"

  - name: upgrade
    description: "rollout of {{ name }} {{ version }}"
    targets: "{{ ready.ok_set }}"
    rollout:
      batch: "{{ batch }}"
      max_failures: "{{ budget }}"
      pause: "{{ pause }}"
      steps:
        # Recorded by itself, the old version survives a controller that dies during the install.
        - name: before
          description: the old version
          task: package
          parameters: {action: status, name: "{{ name }}"}
        - name: service_before
          description: "the state of {{ service or 'the service' }}"
          task: service
          parameters: {action: status, name: "{{ service }}"}
          when: "{{ service is not none }}"
        - name: change
          description: "install {{ name }} {{ version }}"
          task: package
          parameters: *wanted
        - name: served
          description: "service {{ service or 'to restart' }}"
          plan: package::serve
          parameters:
            name: "{{ name }}"
            service: "{{ service }}"
            version: "{{ change.version }}"
            has_moved: "{{ change.version != before.version }}"
            is_new: "{{ service_before.status == 'missing' }}"
          when: "{{ service is not none }}"
        - name: healthy
          description: health
          command: "{{ health }}"
          changed_when: false
          wait: &patience {timeout: "{{ health_timeout }}", interval: 2}
          when: "{{ health is not none }}"
      rollback:
        # A service that came with the change goes with it, and can be stopped only while it is there.
        - name: newcomer
          description: "the state of {{ service or 'the service' }}"
          task: service
          parameters: {action: status, name: "{{ service }}"}
          when: "{{ rollback and service_before.status == 'missing' }}"
        - description: "stop {{ service or 'the service' }}"
          task: service
          parameters: {ensure: stopped, name: "{{ service }}"}
          when: "{{ newcomer.status not in [none, 'missing'] }}"
        - description: "install {{ name }} {{ before.version }}"
          task: package
          parameters:
            action: install
            name: "{{ name }}"
            version: "{{ before.version }}"
            source: "{{ rollback_source | unwrap | replace('{version}', before.version) if rollback_source else none }}"
            allow_downgrade: true
            min_free_mb: "{{ min_free_mb }}"
            lock_timeout: "{{ lock_timeout }}"
          when: "{{ rollback and before.status == 'installed' }}"
        - description: "uninstall {{ name }}"
          task: package
          parameters: {action: uninstall, name: "{{ name }}", lock_timeout: "{{ lock_timeout }}"}
          when: "{{ rollback and before.status == 'uninstalled' }}"
        - description: "service {{ service or 'to restart' }}"
          plan: package::serve
          parameters:
            name: "{{ name }}"
            service: "{{ service }}"
            version: "{{ before.version }}"
            has_moved: "{{ change.version != before.version }}"
            is_new: false
          when: "{{ rollback and service_before.status not in [none, 'missing'] }}"
        - description: health
          command: "{{ health }}"
          changed_when: false
          wait: *patience
          when: "{{ rollback and health is not none and before.status == 'installed' }}"

return: "{{ ready.error_set.results + upgrade.results }}"
