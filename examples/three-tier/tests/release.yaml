- &release
  name: each host is out of the balancer while its link moves, and back before the next goes out
  plan: site::release
  stubs: &healthy
    - {copy: "site/releases/*", value: {changed: true}}
    - {task: file, value: {changed: true, old_to: /srv/site/releases/0.9}}
    # This is the `unless` of site::admit, which fails for a host that is out.
    - {command: "*grep -v ,MAINT,", exit_code: 1}
    - {command: "*"}
  expect:
    targets: {web: changed, cache: untouched}
    order:
      - {command: "*state maint*", targets: lb, env_vars: {HOST: web1}}
      - {task: file, targets: web1, parameters: {to: /srv/site/releases/1.0}}
      - {command: "curl *", targets: web1}
      - {command: "*state ready*", targets: lb, env_vars: {HOST: web1}}
      - {command: "*state maint*", targets: lb, env_vars: {HOST: web2}}

- <<: *release
  name: a sick host gets its old release back, serves again, and stops the rollout
  stubs:
    - {command: "curl *", targets: web1, exit_code: 22}
    - *healthy
  expect:
    status: failure
    targets: {web1: failure, web: skipped}
    order:
      - {task: file, targets: web1, parameters: {to: /srv/site/releases/0.9}}
      - {command: "*state ready*", env_vars: {HOST: web1}}

- <<: *release
  name: a host that has the release already stays in the balancer
  stubs:
    - {copy: "*"}
    - {task: file, value: {changed: false}}
    - {command: "*"}
  expect:
    targets: {web: unchanged}
    calls:
      - {plan: site::drain, times: 0}
      - {command: "*set server*", times: 0}

- <<: *release
  name: a dry run tells which hosts would change, and drains none
  noop: true
  expect:
    targets: {web: changed}
    calls:
      - {command: "*state maint*", times: 0}
