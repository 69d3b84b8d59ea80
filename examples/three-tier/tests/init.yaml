- &init
  name: the service is built from the back to the front
  plan: site
  stubs: &healthy
    - {task: "*", value: {changed: true}}
    - {plan: site::release}
  expect:
    targets: {all: changed}
    calls:
      # In a test, ~ is the folder tests/home, and every secret is "test-secret".
      - {task: user, targets: all, parameters: {name: oncall, keys: "ssh-ed25519 *"}, times: 1}
      - {task: file, targets: cache1, parameters: {content: "*requirepass \"test-secret\"*"}}
      - {task: file, targets: lb, parameters: {content: "*server web3 10.77.0.14:80 *"}}
    order:
      - {task: service, parameters: {name: redis-server}}
      - {task: service, parameters: {name: nginx}}
      - {task: service, parameters: {name: haproxy}}
      - {plan: site::release}

- <<: *init
  name: a host that is down is left out, and the others are built
  stubs:
    - {targets: web2, unreachable: true}
    - *healthy
  expect:
    error: {kind: volley/targets-dropped}
    targets: {web2: failure, all: changed}
    calls:
      - {task: package, targets: web2, times: 0}
