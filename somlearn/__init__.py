"""Self-organizing maps for tables, continual learning and control.

The names in `__all__`, here and in `som`, `continual` and `soc`, are public. Deeper modules are
internal. Each `__init__.pyi` lists its package's names, and a name is imported on first use, so
that `import somlearn` loads neither torch nor Numba.
"""

import lazy_loader

from . import soc as soc  # registers the mazes with Gymnasium

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in __all__ if name not in ("continual", "soc", "som")]
__version__ = "0.1.0"
