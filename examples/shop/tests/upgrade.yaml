- name: the package is installed only where the shop has been stopped
  plan: shop::upgrade
  parameters: {version: "2.0"}
  targets: web
  stubs:
    - {task: package, targets: web2, error: shop is running}
    - {task: package, value: {changed: true}}
  expect:
    error: shop is running
    targets: {web2: failure, web: changed}
    calls:
      - {task: package, targets: web, parameters: {version: "2.0", require_stopped: [shop]}, times: 1}
