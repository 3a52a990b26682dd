"""Pretrained causal language models, and their interpolation with counts."""
