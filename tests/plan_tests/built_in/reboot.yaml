- &reboot
  name: it asks once, and waits until the boot id is a new one
  plan: reboot
  inventory: {targets: [a, b]}
  targets: all
  stubs: &reboots
    - {task: reboot::stage, parameters: {stage: check}, value: {boot_id: abc}}
    - {task: reboot::stage, parameters: {stage: request}, value: {underway: true}}
    - {task: reboot::stage, error: it has not gone down yet, times: 2}
    - {task: reboot::stage, unreachable: true, times: 30}
    - {task: reboot::stage, value: {changed: true}}
  expect:
    targets: {all: changed}
    calls:
      - {task: reboot::stage, targets: all, parameters: {stage: request, old_boot: abc}, times: 1}
      - {task: reboot::stage, targets: all, parameters: {stage: confirm, old_boot: abc}, times: 33}

- <<: *reboot
  name: a target that stays away fails the plan
  stubs:
    - {task: reboot::stage, targets: b, parameters: {stage: confirm}, unreachable: true}
    - *reboots
  expect:
    error: {kind: puppetlabs.tasks/connect-error}
    targets: {a: changed, b: failure}

- <<: *reboot
  name: no target goes down if one fails its check
  stubs:
    - {targets: b, unreachable: true}
    - *reboots
  expect:
    status: failure
    calls:
      - {task: reboot::stage, parameters: {stage: request}, times: 0}
