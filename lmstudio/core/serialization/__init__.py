"""The native file formats: the zip container, stored names, validation and migrations."""
