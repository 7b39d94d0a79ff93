"""The self-organizing map as a scikit-learn estimator, and its plots."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .estimator import SOM
    from .plots import (
        plot_clusters,
        plot_components,
        plot_hits,
        plot_labels,
        plot_learning_curve,
        plot_nodes,
        plot_prototypes,
        plot_u_matrix,
    )
    from .supervised import SOMClassifier, SOMRegressor

__all__ = [
    "SOM",
    "SOMClassifier",
    "SOMRegressor",
    "plot_clusters",
    "plot_components",
    "plot_hits",
    "plot_labels",
    "plot_learning_curve",
    "plot_nodes",
    "plot_prototypes",
    "plot_u_matrix",
]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that the papers' code gets the lattice and the rule without Numba.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = "estimator" if name == "SOM" else "supervised" if name.startswith("SOM") else "plots"
    return getattr(import_module(f".{home}", __name__), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
