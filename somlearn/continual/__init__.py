"""Continual learning: streams of tasks, learners that forget less, and their evaluation."""

from .data import mnist
from .evaluation import evaluate
from .ewc import EWC
from .gate import SOMGate
from .gem import GEM
from .mlp import MLP
from .replay import ExperienceReplay
from .somlp import SOMLP
from .streams import Stream, fading, joint, permuted, returning, rotated, split
from .subspace import SubspaceMap

__all__ = [
    "EWC",
    "GEM",
    "MLP",
    "SOMLP",
    "ExperienceReplay",
    "SOMGate",
    "Stream",
    "SubspaceMap",
    "evaluate",
    "fading",
    "joint",
    "mnist",
    "permuted",
    "returning",
    "rotated",
    "split",
]
