canary: true
