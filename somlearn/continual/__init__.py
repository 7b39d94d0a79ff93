"""Continual learning: streams of tasks, SOMLP and its baselines, and their evaluation."""

from .data import mnist
from .evaluation import evaluate
from .ewc import EWC
from .gem import GEM
from .mlp import MLP
from .somlp import SOMLP
from .streams import permuted, rotated

__all__ = ["EWC", "GEM", "MLP", "SOMLP", "evaluate", "mnist", "permuted", "rotated"]
