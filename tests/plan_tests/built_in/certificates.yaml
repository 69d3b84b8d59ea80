- &enroll
  name: the CA is given the fingerprint that was read on each agent
  plan: puppet_agent::enroll
  parameters: {ca: ca}
  inventory: {groups: [{name: agents, targets: [a, b]}], targets: [ca]}
  targets: agents
  stubs: &requests
    - {task: puppet_agent::certificate, targets: a, value: {certname: a, fingerprint: AA, status: requested}}
    - {task: puppet_agent::certificate, targets: b, value: {certname: b, fingerprint: BB, status: signed}}
    - {task: puppet_agent::sign}
  expect:
    calls:
      - {task: puppet_agent::sign, targets: ca, parameters: {certname: a, fingerprint: AA}, times: 1}
      - {task: puppet_agent::sign, targets: ca, parameters: {certname: b, fingerprint: BB}, times: 1}
      - {task: puppet_agent::certificate, targets: a, parameters: {action: fetch}, times: 1}
      - {task: puppet_agent::certificate, targets: b, parameters: {action: fetch}, times: 0}

- <<: *enroll
  name: an agent whose request is refused fetches nothing, and does not hold up the others
  stubs:
    - {task: puppet_agent::sign, parameters: {certname: a}, error: the fingerprints differ}
    - *requests
  expect:
    status: failure
    targets: {a: failure, b: success}
    calls:
      - {task: puppet_agent::certificate, parameters: {action: fetch}, times: 0}

- &approve
  name: a node's serving request is approved only after its client request
  plan: kubernetes::approve_nodes
  parameters: {control_plane: cp}
  inventory: {groups: [{name: nodes, targets: [n1, n2]}], targets: [cp]}
  targets: nodes
  stubs: &nodes
    - {task: kubernetes::check_cluster, value: {api_server: "cp:6443"}}
    - task: kubernetes::check_node
      targets: n1
      value: &n1 {name: n1, boot_id: one, booted: "2025-01-01T00:00:00Z", addresses: [10.0.0.1]}
    - {task: kubernetes::check_node, value: {<<: *n1, name: n2, addresses: [10.0.0.2]}}
    - {task: kubernetes::certificate, value: {stage: approved, request: csr-1, registered: true}}
  expect:
    targets: {nodes: success}
    calls:
      - {task: kubernetes::check_cluster, targets: cp, times: 1}
    order:
      - {task: kubernetes::certificate, parameters: {node: n2, kind: client, request: null}}
      - {task: kubernetes::certificate, parameters: {node: n2, kind: client, request: csr-1}}
      - {task: kubernetes::certificate, parameters: {node: n2, kind: serving, alt_names: [10.0.0.2]}}

- <<: *approve
  name: two machines with one node name get no certificate
  stubs:
    - {task: kubernetes::check_node, value: *n1}
    - *nodes
  expect:
    error: "n1 is also the node name of n2;*"
    calls:
      - {task: kubernetes::certificate, times: 0}
