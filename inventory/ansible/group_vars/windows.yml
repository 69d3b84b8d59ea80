# Give the password with --password-prompt.
ansible_connection: winrm
ansible_user: deploy@corp.example.com
ansible_winrm_transport: kerberos
