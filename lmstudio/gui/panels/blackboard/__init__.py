"""The Blackboard panel: interactive worked examples on short texts."""

from lmstudio.gui.panels.blackboard.blackboard_panel import BlackboardPanel

__all__ = ["BlackboardPanel"]
