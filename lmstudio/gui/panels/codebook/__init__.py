"""The Codebook panel: code documents to the user's themes, review and audit them, and export the result."""

from lmstudio.gui.panels.codebook.codebook_panel import CodebookPanel

__all__ = ["CodebookPanel"]
