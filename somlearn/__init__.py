"""Self-organizing maps for tables, continual learning and control.

The names in `__all__`, here and in each subpackage, are public. Deeper modules are internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from . import soc as soc  # registers the mazes with Gymnasium

if TYPE_CHECKING:
    from .base import load
    from .continual import EWC, GEM, MLP, SOMLP, ExperienceReplay, SubspaceMap
    from .soc import SOC, Maze
    from .som import SOM, SOMClassifier, SOMRegressor

__version__ = "0.1.0"
__all__ = [
    "EWC",
    "GEM",
    "MLP",
    "SOC",
    "SOM",
    "SOMLP",
    "ExperienceReplay",
    "Maze",
    "SOMClassifier",
    "SOMRegressor",
    "SubspaceMap",
    "load",
]

# Imported on first use, so that `import somlearn` loads neither torch nor Numba.
_HOMES = {
    "load": "base",
    "SOM": "som",
    "SOMClassifier": "som",
    "SOMRegressor": "som",
    "EWC": "continual",
    "GEM": "continual",
    "MLP": "continual",
    "SOMLP": "continual",
    "ExperienceReplay": "continual",
    "SubspaceMap": "continual",
    "SOC": "soc",
    "Maze": "soc",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f".{_HOMES[name]}", __name__), name)
    if name in _HOMES.values():
        return import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
