"""Typesetting of formulas, tables and plots into draw commands for the Qt and matplotlib backends."""
