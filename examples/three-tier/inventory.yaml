config:
  ssh: {user: deploy, run-as: root}
vars:
  admins:
    - {name: oncall, groups: [adm], key_file: ~/.ssh/id_ed25519.pub}
  redis_password:
    _plugin: age
    encrypted_value: {_plugin: yaml, filepath: secrets/redis_password.age}
groups:
  - name: balancer
    targets:
      - {name: lb, uri: 10.77.0.11}
  - name: web
    vars: {version: "1.0", workers: 2}
    targets:
      - {name: web1, uri: 10.77.0.12}
      - {name: web2, uri: 10.77.0.13}
      - {name: web3, uri: 10.77.0.14}
  - name: cache
    targets:
      - {name: cache1, uri: 10.77.0.15}
