x: host file
