"""The one trainer, and what a method hands it."""

from nextact.models.neural.training.interface import Arrays, Batch, Examples, Losses, Stage

__all__ = ["Arrays", "Batch", "Examples", "Losses", "Stage"]
