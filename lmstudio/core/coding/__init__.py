"""Coding documents to a codebook: the model, the review queue and the audit."""
