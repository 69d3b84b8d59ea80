# Windows beside Linux. docs/reference/windows.md explains each way of logging on.
config:
  ssh: {user: deploy, run-as: root}
  winrm:
    user: 'CORP\deploy'
    password: {_plugin: prompt, message: Password for Windows}
groups:
  - name: linux
    targets: [web1.example.com]
  - name: windows
    config: {transport: winrm}
    targets:
      # HTTPS on port 5986, with a certificate that this machine trusts.
      - app1.corp.example.com
      # HTTPS with a self-signed certificate, known by its thumbprint.
      - uri: app2.corp.example.com
        config:
          winrm: {ssl-fingerprint: 4F2B9C1D7E0A58B36C4D9E1F20A7B8C35D6E7F80}
      # HTTP on port 5985, each message encrypted by Kerberos.
      - uri: app3.corp.example.com
        config:
          winrm: {ssl: false, realm: CORP.EXAMPLE.COM}
      # Windows' own OpenSSH server.
      - uri: ssh://app4.corp.example.com
        config:
          ssh: {login-shell: powershell}
