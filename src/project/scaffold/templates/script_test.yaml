# `volley plan test` runs these tests. Nothing reaches a target: the stubs answer instead.
- name: it runs the script once on each target
  plan: "@NAME@"
  inventory: {targets: [web1, web2]}
  targets: all
  stubs:
    - {script: "*"}
  expect:
    calls:
      - {script: "*", targets: all, times: 1}

- name: it fails if the script does
  plan: "@NAME@"
  inventory: {targets: [web1, web2]}
  targets: all
  stubs:
    # The first stub that fits a call answers it.
    - {script: "*", targets: web2, exit_code: 1}
    - {script: "*"}
  expect:
    status: failure
    targets: {web1: success, web2: failure}
