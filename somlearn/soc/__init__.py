"""Self Organizing Classifiers, and the continuous mazes that they learn in."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import gymnasium

if TYPE_CHECKING:
    from .agent import SOC
    from .maze import Maze
    from .views import animate_learning, plot_fitness, plot_map, plot_policy, plot_trajectory

__all__ = [
    "SOC",
    "Maze",
    "animate_learning",
    "plot_fitness",
    "plot_map",
    "plot_policy",
    "plot_trajectory",
]

# Imported on first use, so that registering the mazes does not load Numba.
_HOMES = dict.fromkeys(__all__, "views") | {"SOC": "agent", "Maze": "maze"}

gymnasium.register("somlearn/EmptyRoom-v0", entry_point="somlearn.soc.maze:empty_room")
gymnasium.register("somlearn/OneWall-v0", entry_point="somlearn.soc.maze:one_wall")


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f".{_HOMES[name]}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
