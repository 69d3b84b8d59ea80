syntax: jinja
description: Give a map of all targets to a plan, once for each target
steps:
  - name: ids
    targets: all
    eval: "{{ target.vars.id }}"
  - name: answers
    plan: lists::member_map
    targets: all
    parameters: {member: "{{ target }}", ids: "{{ ids }}", last: "{{ ids.values() | max }}"}
return: "{{ answers.values() | select | list | length }}"
