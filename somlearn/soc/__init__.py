"""Self Organizing Classifiers, and the continuous mazes that they learn in."""

import gymnasium
import lazy_loader
from gymnasium.envs.registration import WrapperSpec

from .maze import EMPTY_ROOM, MAX_STEPS, ONE_WALL

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

for _name, _text in ("EmptyRoom", EMPTY_ROOM), ("OneWall", ONE_WALL):
    gymnasium.register(
        f"somlearn/{_name}-v0",
        entry_point="somlearn.soc.engine.mazes:Maze",
        max_episode_steps=MAX_STEPS,
        kwargs={"text": _text},
        additional_wrappers=(
            WrapperSpec("adopt_time_limit", "somlearn.soc.engine.mazes:adopt_time_limit", {}),
        ),
    )
