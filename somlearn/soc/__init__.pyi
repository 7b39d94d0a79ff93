from .engine.adaptive import AdaptiveSOC as AdaptiveSOC
from .engine.agent import SOC as SOC
from .engine.mazes import Maze as Maze
from .plotting.agents import animate_learning as animate_learning
from .plotting.agents import plot_fitness as plot_fitness
from .plotting.agents import plot_map as plot_map
from .plotting.agents import plot_policy as plot_policy
from .plotting.agents import plot_trajectory as plot_trajectory
