nested: true
