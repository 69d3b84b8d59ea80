# The plan `site` of examples/three-tier, with the modules of ansible-core. The benchmark gives the
# variables.
- hosts: all
  gather_facts: false
  become: true
  tasks:
    - user: {name: "{{ item.name }}", groups: "{{ item.groups }}", append: true, shell: /bin/bash}
      loop: "{{ admins }}"
    # The module authorized_key is not part of ansible-core.
    - lineinfile:
        path: /home/{{ item.name }}/.ssh/authorized_keys
        line: "{{ lookup('file', item.key_file) }}"
      loop: "{{ admins }}"
    - lineinfile:
        path: /etc/ssh/sshd_config
        regexp: '^#?MaxAuthTries'
        line: MaxAuthTries 5
        validate: sshd -t -f %s
      notify: reload ssh
  handlers:
    - {name: reload ssh, systemd_service: {name: ssh, state: reloaded}}

- hosts: cache
  gather_facts: false
  become: true
  tasks:
    - apt: {name: redis-server}
    - template: {src: redis.conf.j2, dest: /etc/redis/site.conf, group: redis, mode: "0640"}
      notify: restart redis
    - lineinfile: {path: /etc/redis/redis.conf, line: include /etc/redis/site.conf}
      notify: restart redis
    - systemd_service: {name: redis-server, state: started, enabled: true}
  handlers:
    - {name: restart redis, systemd_service: {name: redis-server, state: restarted}}

- hosts: web
  gather_facts: false
  become: true
  tasks:
    - apt: {name: [nginx, libnginx-mod-http-lua]}
    - file: {path: /srv/site/releases, state: directory}
    - template: {src: nginx.conf.j2, dest: /etc/nginx/nginx.conf, mode: "0600", validate: nginx -t -c %s}
      notify: reload nginx
    - systemd_service: {name: nginx, state: started, enabled: true}
  handlers:
    - {name: reload nginx, systemd_service: {name: nginx, state: reloaded}}

- hosts: balancer
  gather_facts: false
  become: true
  tasks:
    - apt: {name: [haproxy, socat]}
    - template: {src: haproxy.cfg.j2, dest: /etc/haproxy/haproxy.cfg, validate: haproxy -c -f %s}
      notify: reload haproxy
    - systemd_service: {name: haproxy, state: started, enabled: true}
  handlers:
    - {name: reload haproxy, systemd_service: {name: haproxy, state: reloaded}}

- hosts: web
  gather_facts: false
  become: true
  serial: 1
  vars:
    folder: /srv/site/releases/{{ version }}
    socket: socat - /run/haproxy/admin.sock
    status: echo "show stat" | {{ socket }} | grep "^web,{{ inventory_hostname }},"
  tasks:
    - copy: {src: "{{ releases }}/{{ version }}/", dest: "{{ folder }}/"}
    # The module copy cannot remove what its source lacks.
    - find:
        paths: "{{ folder }}"
        excludes: "{{ query('fileglob', releases ~ '/' ~ version ~ '/*') | map('basename') }}"
      register: extra
    - file: {path: "{{ item.path }}", state: absent}
      loop: "{{ extra.files }}"
    - name: look at the link
      file: &link {path: /srv/site/current, state: link, src: "{{ folder }}", follow: false}
      check_mode: true
      register: pending
    - name: drain
      shell: echo "set server web/{{ inventory_hostname }} state maint" | {{ socket }}
      delegate_to: lb
      when: pending.changed
    - name: wait for its requests
      shell: '{{ status }} | grep "^web,[^,]*,0,[0-9]*,0,"'
      delegate_to: lb
      when: pending.changed
      changed_when: false
      retries: 60
      delay: 1
    - file: *link
    - name: health
      shell: curl -fsS localhost/ && curl -fsS localhost/visits
      changed_when: false
      retries: 3
      delay: 1
    - name: admit
      shell: '{{ status }} | grep -v ,MAINT, || echo "set server web/{{ inventory_hostname }} state ready" | {{ socket }}'
      delegate_to: lb
      register: admitted
      changed_when: admitted.stdout | trim == ''
    - name: wait until it is up
      shell: "{{ status }} | grep ,UP,"
      delegate_to: lb
      changed_when: false
      retries: 60
      delay: 1
