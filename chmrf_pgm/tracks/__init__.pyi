from .files import read_tracklets
from .simulator import Scene, simulate
from .tracklets import Tracklets

__all__ = ["Scene", "Tracklets", "read_tracklets", "simulate"]
