syntax: jinja
steps:
  - targets: web
    rollout:
      batch: [1, 2]
      steps:
        - {command: "echo drain {{ target.name }} >>log", targets: lb, idempotent: true}
        - {command: "test ! -e hang-{{ target.name }} || sleep 60", timeout: 1}
      rollback:
        - {command: "echo undo {{ target.name }} >>log", when: "{{ target.name != 'web3' }}"}
      always:
        - {command: "echo admit {{ target.name }} >>log; test ! -e fail-{{ target.name }}", targets: lb}
