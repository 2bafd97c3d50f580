from .propagation import affinity, propagate

__all__ = ["affinity", "propagate"]
