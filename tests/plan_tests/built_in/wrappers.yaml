- &canary
  name: canary leaves the others alone if its canary fails
  plan: canary
  parameters: {command: deploy}
  inventory: &inventory {targets: [a, b, c]}
  targets: all
  stubs:
    - {command: deploy, exit_code: 1}
  expect:
    error: 1 of 1 canaries failed, so 2 other targets were skipped.
    calls:
      - {command: deploy, times: 1}

- <<: *canary
  name: canary goes on to the others once each
  stubs:
    - {command: deploy}
  expect:
    calls:
      - {command: deploy, targets: all, times: 1}

- &count
  name: aggregate::count counts the targets of each value
  plan: aggregate::count
  parameters: {task: package, params: {action: status, name: shop}}
  inventory: *inventory
  targets: all
  stubs:
    - {task: package, targets: b, value: {version: "1.0"}}
    - {task: package, value: {version: "2.0"}}
  expect:
    return: {version: {"1.0": 1, "2.0": 2}}

- <<: *count
  name: aggregate::targets names them
  plan: aggregate::targets
  expect:
    return: {version: {"1.0": [b], "2.0": [a, c]}}
