"""Tokenization, sentence splitting, vocabularies, language detection and lemmatization."""
