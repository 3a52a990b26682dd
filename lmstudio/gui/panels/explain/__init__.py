"""The Explain panel: the derivation of each word's probability."""

from lmstudio.gui.panels.explain.explain_panel import ExplainPanel

__all__ = ["ExplainPanel"]
