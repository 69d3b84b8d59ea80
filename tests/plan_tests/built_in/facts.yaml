- name: facts goes on without a target that is down
  plan: facts
  inventory: &inventory {targets: [a, b, c]}
  targets: [a, b]
  stubs:
    - {targets: b, unreachable: true}
    - {task: facts, value: {os: {family: Debian}}}
  expect:
    return:
      - {target: a, value: {os: {family: Debian}}}
      - {target: b, status: failure}

- name: puppetdb_fact names the targets that PuppetDB lacks, and contacts none
  plan: puppetdb_fact
  inventory: *inventory
  targets: [a, b]
  stubs:
    - {function: puppetdb_fact, arguments: [[a, b]], value: {a: {kernel: Linux}}}
  expect:
    error: {kind: bolt/puppetdb-error, msg: PuppetDB has no facts for b}
    targets: {all: untouched}

- name: volley::checkup changes nothing, tries no install on Windows, and reports a failure at the end
  plan: volley::checkup
  inventory: *inventory
  targets: all
  stubs:
    - {task: facts, targets: b, value: {package_manager: msi}}
    - {task: facts, value: {package_manager: apt}}
    - {task: preflight, targets: c, error: the disk is full}
    - {task: preflight}
    - {task: package, noop: true, value: {changed: true}}
  expect:
    error: the checkup failed on c
    calls:
      - {task: package, targets: a, noop: true, times: 1}
      - {task: package, noop: true, times: 1}
      - {task: package, times: 0}
