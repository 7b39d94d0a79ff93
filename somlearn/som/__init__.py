"""The self-organizing map as a scikit-learn estimator, and its plots."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
