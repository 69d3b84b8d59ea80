syntax: jinja
description: Look for each target in a list, in a step for each target and in a loop
steps:
  - name: names
    eval: "{{ get_targets('all') | map(attribute='name') | list }}"
  - name: each
    targets: all
    eval: "{{ target.name in names and target in get_targets('all') and 'other' not in names }}"
  - name: found
    eval: "{% for name in names if name in names and each[name] %}x{% endfor %}"
return: "{{ found | length }}"
