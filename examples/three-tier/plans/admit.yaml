syntax: jinja
description: Put a web host back into the balancer, and wait until that finds it well
private: true
parameters:
  targets: {type: TargetSpec}
targets: balancer
steps:
  - name: host
    eval: "{{ get_target(targets).name }}"
  - description: admit
    command: echo "set server web/$HOST state ready" | socat - /run/haproxy/admin.sock
    unless: echo "show stat" | socat - /run/haproxy/admin.sock | grep "^web,$HOST," | grep -v ,MAINT,
    env_vars: {HOST: "{{ host }}"}
    failed_when: "{{ result.stdout | trim != '' }}"
    idempotent: true
  - description: wait until it is up
    command: echo "show stat" | socat - /run/haproxy/admin.sock | grep "^web,$HOST,.*,UP,"
    env_vars: {HOST: "{{ host }}"}
    changed_when: false
    idempotent: true
    wait: {timeout: 60, interval: 0.5}
