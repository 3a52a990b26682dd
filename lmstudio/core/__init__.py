"""The algorithms and data structures. This package imports neither Qt nor matplotlib."""
