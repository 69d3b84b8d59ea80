syntax: jinja
parameters:
  targets: {type: TargetSpec}
  who: {type: String}
steps:
  - command: echo {{ who }} {{ item }} >>log
    for_each: [a, b]
    targets: "{{ targets }}"
