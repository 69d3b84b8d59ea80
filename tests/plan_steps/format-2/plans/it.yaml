syntax: jinja
targets: web
on_failure: drop_target
steps:
  - {fail: too old, when: "{{ target.name == 'web2' }}"}
  - {command: echo guarded >>log, unless: "true"}
  - plan: demo::items
    parameters: {who: "{{ target.name }}"}
  - {command: test ! -e fail && echo last >>log, targets: lb}
