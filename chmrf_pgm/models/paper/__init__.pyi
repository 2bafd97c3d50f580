from .options import PaperOptions
from .propagation import affinity, propagate

__all__ = ["PaperOptions", "affinity", "propagate"]
