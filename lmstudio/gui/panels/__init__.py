"""The built-in panels, each registered as a plugin."""
