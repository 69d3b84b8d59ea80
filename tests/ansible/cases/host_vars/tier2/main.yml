tier: host file
