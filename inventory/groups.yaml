# Nested groups. A target's own data beats its groups', and a subgroup's beats its parent's.
version: 2
config:
  ssh:
    user: deploy
    private-key: ~/.ssh/id_ed25519
    run-as: root
vars:
  site: lisbon
groups:
  - name: web
    vars: {tier: front}
    targets:
      - web1.example.com
      - uri: web2.example.com
        alias: canary
  - name: backend
    vars: {tier: back}
    targets:
      - {name: queue, uri: 'ssh://queue.example.com:2222'}
    groups:
      - name: db
        vars: {tier: data}
        config:
          ssh: {user: dba, tmpdir: /var/tmp}
        targets:
          - {name: db1, uri: db1.example.com, vars: {primary: true}}
          - {name: db2, uri: db2.example.com, vars: {primary: false}}
