syntax: jinja
description: Release the shop and its configuration, on a canary first
parameters:
  targets: {type: TargetSpec}
  version: {type: String}
  workers: {type: Integer, default: 4}
steps:
  - name: release
    targets: "{{ targets }}"
    rollout:
      batch: [1, 50%]
      max_failures: 1
      steps:
        - name: pkg
          task: package
          parameters: {action: install, name: shop, version: "{{ version }}"}
        - name: conf
          template: shop/shop.conf.j2
          destination: /etc/shop.conf
          backup: true
        - name: health
          command: grep -q '^workers = [1-9]' /etc/shop.conf
          wait: {timeout: 2, interval: 1}
      rollback:
        - task: package
          parameters: {action: install, name: shop, version: "{{ pkg.old_version }}", allow_downgrade: true}
          when: "{{ pkg.changed and pkg.old_version }}"
        - task: file
          parameters: {path: /etc/shop.conf, source: "{{ conf.backup_path }}"}
          when: "{{ conf.backup_path }}"
        - task: file
          parameters: {path: /etc/shop.conf, ensure: absent, backup: true}
          when: "{{ conf.changed and not conf.backup_path }}"
        - task: package
          parameters: {action: uninstall, name: shop}
          when: "{{ pkg.changed and not pkg.old_version }}"
return: "{{ release }}"
