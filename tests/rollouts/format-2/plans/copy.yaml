syntax: jinja
steps:
  - {name: site, copy: demo/site, destination: /tmp/volley-sample, mode: 0644, delete: true, targets: lb}
  - {command: "test ! -e fail && echo wrote {{ site.first.value.written_count }} >>log", targets: lb}
