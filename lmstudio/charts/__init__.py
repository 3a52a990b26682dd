"""Charts of results, shared by the GUI and the exporters."""
