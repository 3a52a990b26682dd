"""The built-in plugins, reached only through entry points."""
