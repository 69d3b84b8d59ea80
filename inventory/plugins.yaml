# Values from elsewhere. Each is fetched, or asked for, only if a selected target needs it.
groups:
  - name: staging
    config:
      ssh:
        user: {_plugin: env_var, var: STAGING_USER, default: deploy}
    targets: [staging.example.com]
  - name: production
    config:
      ssh:
        user: ops
        run-as: root
        sudo-password: {_plugin: prompt, message: Password for sudo in production}
    targets: [shop1.example.com, shop2.example.com]
