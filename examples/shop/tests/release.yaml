- &release
  name: every host gets the package and its own configuration, the canary first
  plan: shop::release
  parameters: {version: "2.0", workers: 8}
  targets: web
  stubs: &healthy
    - {task: package, value: {changed: true, old_version: "1.0"}}
    - {task: file, value: {changed: true, backup_path: /etc/shop.conf.bak}}
    - {command: "grep *"}
  expect:
    targets: {web: changed}
    calls:
      - {task: package, targets: web, parameters: {version: "2.0"}, times: 1}
      - {task: file, targets: web3, parameters: {content: "name = web3\nworkers = 8\n"}}
    order:
      - {command: "grep *", targets: web1}
      - {task: package, targets: web2}

- <<: *release
  name: a sick canary is put back, and no other host is touched
  stubs:
    - {command: "grep *", targets: web1, exit_code: 1}
    - *healthy
  expect:
    status: failure
    targets: {web1: failure, web: skipped}
    calls:
      - {task: package, targets: web1, parameters: {version: "1.0", allow_downgrade: true}, times: 1}
      - {task: file, targets: web1, parameters: {source: /etc/shop.conf.bak}, times: 1}
      - {task: "*", targets: "web,!web1", times: 0}

- <<: *release
  name: a host that is slow to get well is waited for
  stubs:
    - {command: "grep *", exit_code: 1, times: 1}
    - *healthy
  expect:
    targets: {web: changed}
    calls:
      - {task: package, parameters: {version: "1.0"}, times: 0}

- <<: *release
  name: one host that is down does not stop the others
  stubs:
    - {targets: web3, unreachable: true}
    - *healthy
  expect:
    status: failure
    targets: {web3: failure, web: changed}
