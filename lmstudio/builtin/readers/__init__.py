"""Reader plugins, which convert the bytes of a file to documents."""
