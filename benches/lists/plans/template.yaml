syntax: jinja
description: Render a template for each target. A wrong value in it stops the plan
steps:
  - name: sent
    template: lists/member.conf.j2
    destination: /nonexistent/member.conf
    targets: all
    catch_errors: true
return: "{{ sent | selectattr('error.kind', 'eq', 'puppetlabs.tasks/connect-error') | list | length }}"
