"""Report templates, stop lists and the sample."""
