site: never read
