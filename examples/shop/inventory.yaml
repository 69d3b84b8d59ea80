config:
  ssh: {user: deploy, run-as: root}
groups:
  - name: web
    targets:
      - {name: web1, uri: 10.77.0.11}
      - {name: web2, uri: 10.77.0.12}
      - {name: web3, uri: 10.77.0.13}
      - {name: web4, uri: 10.77.0.14}
      - {name: web5, uri: 10.77.0.15}
