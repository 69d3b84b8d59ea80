syntax: jinja
parameters:
  targets: {type: TargetSpec}
steps:
  - name: found
    eval: "{{ get_targets(targets) }}"
return: "{{ found | map(attribute='name') | zip(found | map(attribute='features') | map('sort')) }}"
