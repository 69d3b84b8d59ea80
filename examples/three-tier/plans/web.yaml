syntax: jinja
description: Set up nginx
targets: web
on_failure: drop_target
steps:
  - task: package
    parameters: {action: install, name: [nginx, libnginx-mod-http-lua]}
  - task: file
    parameters: {path: /srv/site/releases, ensure: directory}
  - template: site/nginx.conf.j2
    destination: /etc/nginx/nginx.conf
    mode: "0600"
    validate: nginx -t -c %s
  - task: service
    parameters:
      {name: nginx, ensure: running, enable: true, watch: /etc/nginx, on_change: reload, validate: nginx -t}
