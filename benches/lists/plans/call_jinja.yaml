syntax: jinja
description: Give the whole list to a plan, once for each target
steps:
  - name: peers
    eval: "{{ get_targets('all') }}"
  - name: answers
    plan: lists::member_jinja
    targets: all
    parameters: {member: "{{ target }}", peers: "{{ peers }}"}
return: "{{ answers.values() | select | list | length }}"
