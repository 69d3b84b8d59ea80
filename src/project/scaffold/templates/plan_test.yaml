# `volley plan test` runs these tests. Nothing reaches a target: the stubs answer instead.
- name: it reports each target's system
  plan: "@NAME@"
  inventory: {targets: [web1, web2]}
  targets: all
  stubs:
    - {command: uname -sr, stdout: Linux 6.1}
  expect:
    calls:
      - {command: uname -sr, targets: all, times: 1}
    return:
      - {target: web1, value: {stdout: Linux 6.1}}
      - {target: web2, value: {stdout: Linux 6.1}}

- name: it fails if a target is down
  plan: "@NAME@"
  inventory: {targets: [web1, web2]}
  targets: all
  stubs:
    # The first stub that fits a call answers it.
    - {targets: web2, unreachable: true}
    - {command: "*"}
  expect:
    status: failure
    targets: {web1: success, web2: failure}
