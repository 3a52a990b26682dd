"""The corpus data model, and queries on a corpus."""
