"""The self-organizing map as a scikit-learn estimator, and its plots."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .estimator import SOM

__all__ = ["SOM"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that the papers' code gets the lattice and the rule without Numba.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(".estimator", __name__), name)
