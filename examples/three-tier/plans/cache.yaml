syntax: jinja
description: Set up redis, which counts the visits
targets: cache
on_failure: drop_target
steps:
  - task: package
    parameters: {action: install, name: redis-server}
  - template: site/redis.conf.j2
    destination: /etc/redis/site.conf
    group: redis
    mode: "0640"
  - task: file
    parameters: {path: /etc/redis/redis.conf, line: include /etc/redis/site.conf}
  - task: service
    parameters: {name: redis-server, ensure: running, enable: true, watch: /etc/redis}
