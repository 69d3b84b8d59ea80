site: file
