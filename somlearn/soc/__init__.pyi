from .engine.agent import SOC as SOC
from .engine.maze_env import Maze as Maze
from .plotting.from_agent import animate_learning as animate_learning
from .plotting.from_agent import plot_fitness as plot_fitness
from .plotting.from_agent import plot_map as plot_map
from .plotting.from_agent import plot_policy as plot_policy
from .plotting.from_agent import plot_trajectory as plot_trajectory
