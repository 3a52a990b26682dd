"""Formulas and tables as trees of nodes, and their renderers for plain text, HTML and LaTeX."""
