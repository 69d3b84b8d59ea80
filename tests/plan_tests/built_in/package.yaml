- &rollout
  name: a sick canary gets its old version back, and its service is restarted for both
  plan: package::rollout
  parameters: {name: shop, version: "2.0", service: shop, health: curl localhost}
  inventory: &inventory {groups: [{name: web, targets: [web1, web2, web3]}], targets: [lb]}
  targets: web
  stubs:
    - {command: curl localhost, targets: web1, exit_code: 7, times: 31}
    - &installs
      - {task: preflight}
      - {task: package::available}
      - {task: package, parameters: {action: status}, value: {status: installed, version: "1.0"}}
      - {task: package, value: {changed: true, old_version: "1.0", version: "2.0"}}
      - {task: package::marks, value: {version: "2.0", paths: [/usr/bin/shop]}}
      - {task: service, parameters: {action: status}, value: {status: running}}
      - {task: service, value: {changed: true}}
      - {command: curl localhost}
  expect:
    status: failure
    targets: {web1: failure, web: skipped}
    calls:
      - {task: service, targets: web1, parameters: {ensure: running}, times: 2}
      - {task: package, targets: [web2, web3], times: 0}
    order:
      - {task: package, targets: web1, parameters: {version: "2.0"}}
      - {task: package, targets: web1, parameters: {version: "1.0", allow_downgrade: true}}
      - {command: curl localhost, targets: web1}

- <<: *rollout
  name: nothing is installed if one target cannot get its old version back
  stubs:
    - {task: package::available, targets: web3, error: no repository has 1.0}
    - *installs
  expect:
    error: "nothing was changed, as preflight failed on web3;*"
    calls:
      - {task: package, times: 0}

- <<: *rollout
  name: a package that was not there before is removed again
  parameters: {name: shop, version: "2.0", health: curl localhost}
  stubs:
    - {task: package, parameters: {action: status}, value: {status: uninstalled, version: null}}
    - {command: curl localhost, exit_code: 7}
    - *installs
  expect:
    status: failure
    calls:
      - {task: package, targets: web1, parameters: {action: uninstall}, times: 1}

- <<: *rollout
  name: the rollout ends where the operator says no
  parameters: {name: shop, version: "2.0", batch: 1, pause: confirm}
  stubs:
    - {prompt: "Go on with batch 2 of 3*", value: y}
    - {prompt: "Go on with batch 3 of 3*", value: n}
    - *installs
  expect:
    error: "*batch 3 was not confirmed*"
    targets: {web3: skipped, web: changed}

- &patch
  name: only a target that needs it is rebooted, while it is drained
  plan: package::patch
  parameters: {drain: drain, admit: admit, balancer: lb, health: check, pause: 3600}
  inventory: *inventory
  targets: web
  stubs: &patches
    - {task: preflight}
    - {task: package, targets: web2, value: {changed: true, reboot_required: true}}
    - {task: package, value: {changed: true, reboot_required: false}}
    - {task: reboot::stage}
    - {plan: reboot}
    - {task: package::booted}
    - {command: "*"}
  expect:
    targets: {web: changed}
    calls:
      - {plan: reboot, times: 1}
    order:
      - {command: drain, targets: lb, env_vars: {TARGET_NAME: web2}}
      - {task: package, targets: web2}
      - {plan: reboot, targets: web2}
      - {command: check, targets: web2}
      - {command: admit, targets: lb, env_vars: {TARGET_NAME: web2}}

- <<: *patch
  name: a target that does not come back is not admitted
  stubs:
    - {plan: reboot, error: web2 did not come back}
    - *patches
  expect:
    error: web2 did not come back
    targets: {web1: changed, web2: failure, web3: skipped}
    calls:
      - {command: admit, env_vars: {TARGET_NAME: web2}, times: 0}

- <<: *patch
  name: drain without admit is refused
  parameters: {drain: drain}
  expect:
    error: "drain and admit go together*"
    targets: {all: untouched}
