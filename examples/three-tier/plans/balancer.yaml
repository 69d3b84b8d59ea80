syntax: jinja
description: Set up haproxy in front of the web hosts
targets: balancer
on_failure: drop_target
steps:
  - task: package
    parameters: {action: install, name: [haproxy, socat]}
  - template: site/haproxy.cfg.j2
    destination: /etc/haproxy/haproxy.cfg
    trim_blocks: true
    validate: haproxy -c -f %s
  - task: service
    parameters: {name: haproxy, ensure: running, enable: true, watch: /etc/haproxy, on_change: reload}
