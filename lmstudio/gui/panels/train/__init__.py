"""The Train panel: train, compare, mix and export models."""

from lmstudio.gui.panels.train.train_panel import TrainPanel

__all__ = ["TrainPanel"]
