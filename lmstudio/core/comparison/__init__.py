"""Analyses of a clustering or a corpus: group comparisons, keywords, excerpts, tables and reports."""
