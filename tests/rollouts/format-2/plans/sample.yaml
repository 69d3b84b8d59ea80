syntax: jinja
parameters:
  targets: {type: TargetSpec}
  key: {type: "Sensitive[String]"}
lock: {name: sample, host: lb}
steps:
  - {command: "echo $KEY; false", env_vars: {KEY: "{{ key }}"}, targets: lb, catch_errors: true}
  - {script: demo/scripts/hello.sh, env_vars: {KEY: "{{ key }}"}, targets: lb}
  - {upload: demo/scripts/hello.sh, destination: copy.sh, targets: lb}
  - {task: file, parameters: {path: /volley-never-there, ensure: absent}, targets: lb}
  - {plan: demo::stamp}
  - targets: "{{ targets }}"
    rollout:
      batch: 1
      steps:
        - {command: "echo drain {{ target.name }} >>log", targets: lb, idempotent: true}
        - {command: "echo deploy {{ target.name }} >>log; test ! -e fail-{{ target.name }}"}
      rollback:
        - {command: "echo undo {{ target.name }} >>log", when: "{{ target.name != 'web2' }}"}
      always:
        - {command: "echo admit {{ target.name }} >>log", targets: lb}
  - {command: "echo after >>log", targets: lb}
