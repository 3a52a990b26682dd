"""The Corpus panel: documents, frequency lists, concordances, keywords and vocabulary plots."""

from lmstudio.gui.panels.corpus.corpus_panel import CorpusPanel

__all__ = ["CorpusPanel"]
