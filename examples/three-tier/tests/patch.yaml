- name: a host that is sick after its upgrade stays out of the balancer
  plan: site::patch
  stubs:
    - {task: preflight}
    - {task: package, value: {changed: true, reboot_required: false}}
    - {command: "curl *", targets: web2, exit_code: 7}
    - {command: "*"}
  expect:
    status: failure
    targets: {web1: changed, web2: failure, web3: skipped}
    calls:
      - {command: "*state ready*", targets: lb, env_vars: {TARGET_NAME: web1}, times: 1}
      - {command: "*state ready*", env_vars: {TARGET_NAME: web2}, times: 0}
      - {task: package, targets: web3, times: 0}
