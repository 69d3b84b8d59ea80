syntax: jinja
parameters:
  targets: {type: TargetSpec}
steps:
  - name: one
    eval: "{{ get_target(targets) }}"
return:
  - "{{ [one.name, one.host, one.user, one.port, one.protocol] }}"
