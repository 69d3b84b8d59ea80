syntax: jinja
description: Take a web host out of the balancer, and let its requests end
private: true
parameters:
  targets: {type: TargetSpec}
targets: balancer
steps:
  - name: host
    eval: "{{ get_target(targets).name }}"
  - description: drain
    command: echo "set server web/$HOST state maint" | socat - /run/haproxy/admin.sock
    env_vars: {HOST: "{{ host }}"}
    failed_when: "{{ result.stdout | trim != '' }}"
    changed_when: true
    idempotent: true
  - description: wait for its requests
    command: echo "show stat" | socat - /run/haproxy/admin.sock | grep "^web,$HOST,0,[0-9]*,0,"
    env_vars: {HOST: "{{ host }}"}
    changed_when: false
    idempotent: true
    wait: {timeout: 60, interval: 0.5}
