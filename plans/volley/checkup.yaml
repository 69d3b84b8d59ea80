syntax: jinja
description: Look at the targets without changing them; gather facts, run preflight and try an install as a dry run

parameters:
  targets:
    type: TargetSpec
    description: The machines to look at.
    default: localhost
  package:
    type: String[1]
    description: The package whose installation is tried.
    default: hello

# Each step goes on with the targets that passed the last, and the failures are reported at the end.
steps:
  - name: facts
    task: facts
    parameters: {facter: none}
    targets: "{{ targets }}"
    catch_errors: true

  - name: preflight
    task: preflight
    targets: "{{ facts.ok_set }}"
    catch_errors: true

  # Windows has no repository to try an installation from.
  - name: windows
    eval: "{{ facts.ok_set | selectattr('package_manager', 'eq', 'msi') | map(attribute='target.name') }}"

  - name: trial
    task: package
    targets: "{{ preflight.ok_set.names | reject('in', windows) }}"
    parameters: {action: install, name: "{{ package }}"}
    noop: true
    catch_errors: true

  - name: failed
    eval: "{{ facts.error_set.names + preflight.error_set.names + trial.error_set.names }}"

  - fail: "the checkup failed on {{ failed | join(', ') }}"
    when: "{{ failed }}"

return: "{{ trial }}"
