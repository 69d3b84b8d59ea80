hidden: never read
