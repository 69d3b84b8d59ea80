syntax: jinja
description: Bring the shop to one version
parameters:
  targets: {type: TargetSpec}
  version: {type: String}
steps:
  - name: installed
    task: package
    targets: "{{ targets }}"
    parameters:
      action: install
      name: shop
      version: "{{ version }}"
      require_stopped: [shop]
return: "{{ installed }}"
