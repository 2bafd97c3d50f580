"""Image sets: models of a set, distances between sets, and learned metrics.

A set is an array with one row for each image. Sets may differ in their numbers of rows.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
