from .files import read_tracklets
from .mot import write_mot
from .scores import score_idf1, score_tracks
from .simulator import Scene, simulate
from .tracklets import Tracklets

__all__ = ["Scene", "Tracklets", "read_tracklets", "score_idf1", "score_tracks", "simulate", "write_mot"]
