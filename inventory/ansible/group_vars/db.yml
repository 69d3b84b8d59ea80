ansible_become_user: postgres
ansible_ssh_common_args: -o ProxyJump=gate.example.com
