"""Pretrained causal language models, run by CTranslate2."""
