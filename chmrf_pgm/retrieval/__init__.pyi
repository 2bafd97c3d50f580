from .dph import DPH
from .dsh import DSH

__all__ = ["DPH", "DSH"]
