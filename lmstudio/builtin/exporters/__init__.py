"""Exporters, which write a result to a binary file."""
