syntax: jinja
description: Run a script on the targets

parameters:
  # --targets fills this one. Any other is given as NAME=VALUE.
  targets: {type: TargetSpec}

steps:
  - name: run
    script: @SCRIPT@
    arguments: []
    targets: "{{ targets }}"

# A step's name stands for its results.
return: "{{ run }}"
