"""The public functions that the GUI, the CLI and the library share."""
