from .dph import DPH
from .dsh import DSH
from .hits import Hit
from .index import CharacterIndex

__all__ = ["DPH", "DSH", "CharacterIndex", "Hit"]
