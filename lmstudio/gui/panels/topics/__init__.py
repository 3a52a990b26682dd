"""The Topics panel: find, read, correct and export topics."""

from lmstudio.gui.panels.topics.topics_panel import TopicsPanel

__all__ = ["TopicsPanel"]
