"""The old names of `trainer`."""

from pinntk.training.trainer import Trainer as Lane
from pinntk.training.trainer import train_together as train

__all__ = ["Lane", "train"]
