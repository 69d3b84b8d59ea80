syntax: jinja
description: Make every host as it should be, from the back of the service to the front
on_failure: drop_target
steps:
  - {plan: site::base, targets: all, tags: base}
  - {plan: site::cache, tags: cache}
  - {plan: site::web, tags: web}
  - {plan: site::balancer, tags: balancer}
  - {plan: site::release, tags: release}
