syntax: jinja
description: Give every host its administrators, and a stricter sshd
parameters:
  targets: {type: TargetSpec}
targets: "{{ targets }}"
on_failure: drop_target
steps:
  - task: user
    for_each: "{{ target.vars.admins }}"
    parameters:
      name: "{{ item.name }}"
      groups: "{{ item.groups }}"
      shell: /bin/bash
      keys: "{{ lookup('file', item.key_file) }}"
  - task: file
    parameters:
      path: /etc/ssh/sshd_config
      match: '^#?MaxAuthTries'
      line: MaxAuthTries 5
      validate: sshd -t -f %s
  - task: service
    parameters: {name: ssh, watch: /etc/ssh/sshd_config, on_change: reload}
