from . import continual as continual
from . import soc as soc
from . import som as som
from .base.saving import load as load
from .continual import EWC as EWC
from .continual import GEM as GEM
from .continual import MLP as MLP
from .continual import SOMLP as SOMLP
from .continual import ExperienceReplay as ExperienceReplay
from .continual import GrowingSOMLP as GrowingSOMLP
from .continual import NearestMean as NearestMean
from .continual import RandomFeatures as RandomFeatures
from .continual import StreamingLDA as StreamingLDA
from .continual import SubspaceMap as SubspaceMap
from .soc import SOC as SOC
from .soc import AdaptiveSOC as AdaptiveSOC
from .soc import Maze as Maze
from .som import SOM as SOM
from .som import SOMClassifier as SOMClassifier
from .som import SOMRegressor as SOMRegressor
from .som import TableMap as TableMap

__version__: str
