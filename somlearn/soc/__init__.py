"""Self Organizing Classifiers, and the continuous mazes that they learn in."""

import gymnasium
import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

gymnasium.register("somlearn/EmptyRoom-v0", entry_point="somlearn.soc.maze:empty_room")
gymnasium.register("somlearn/OneWall-v0", entry_point="somlearn.soc.maze:one_wall")
