syntax: jinja
description: Upgrade and reboot the web hosts, each while it is out of the balancer
parameters:
  targets: {type: TargetSpec, default: web}
steps:
  - name: patched
    plan: package::patch
    targets: "{{ targets }}"
    parameters:
      batch: 1
      balancer: balancer
      drain: >-
        echo "set server web/$TARGET_NAME state maint" | socat - /run/haproxy/admin.sock &&
        until echo "show stat" | socat - /run/haproxy/admin.sock | grep "^web,$TARGET_NAME,0,[0-9]*,0,.*,MAINT,";
        do sleep 1; done
      admit: >-
        echo "set server web/$TARGET_NAME state ready" | socat - /run/haproxy/admin.sock &&
        until echo "show stat" | socat - /run/haproxy/admin.sock | grep "^web,$TARGET_NAME,.*,UP,";
        do sleep 1; done
      health: curl -fsS localhost/ && curl -fsS localhost/visits
    timeout: 1800
return: "{{ patched }}"
