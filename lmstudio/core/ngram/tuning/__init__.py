"""Tuning of smoothing parameters on held-out text."""
