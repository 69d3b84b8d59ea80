syntax: jinja
description: Say hello, and see which system each target runs

parameters:
  # --targets fills this one. Any other is given as NAME=VALUE.
  targets: {type: TargetSpec, default: localhost}

# Steps run in order, each on all its targets at once. A failure stops the plan.
# Besides `command` there are `task`, `script`, `upload`, `template`, `rollout` and more.
steps:
  - message: Hello from @NAME@

  - name: system
    command: uname -sr
    targets: "{{ targets }}"

# A step's name stands for its results.
return: "{{ system }}"
