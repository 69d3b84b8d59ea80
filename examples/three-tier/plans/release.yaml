syntax: jinja
description: Put each web host on the version that the inventory names, one at a time
parameters:
  targets: {type: TargetSpec, default: web}
steps:
  - name: release
    targets: "{{ targets }}"
    rollout:
      batch: 1
      steps:
        - copy: site/releases/{{ target.vars.version }}
          destination: /srv/site/releases/{{ target.vars.version }}
          delete: true
        - name: pending
          description: look at the link
          task: file
          noop: true
          parameters: &link
            path: /srv/site/current
            ensure: link
            to: /srv/site/releases/{{ target.vars.version }}
        - {plan: site::drain, when: "{{ pending.changed }}"}
        - {name: link, task: file, parameters: *link}
        - name: health
          command: curl -fsS localhost/ && curl -fsS localhost/visits
          wait: {timeout: 3}
          changed_when: false
      rollback:
        - task: file
          parameters: {path: /srv/site/current, ensure: link, to: "{{ link.old_to }}"}
          when: "{{ link.changed and link.old_to is not none }}"
      always:
        - plan: site::admit
