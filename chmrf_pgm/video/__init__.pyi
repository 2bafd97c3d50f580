from .extraction import extract
from .record import VideoRecord, read_record

__all__ = ["VideoRecord", "extract", "read_record"]
