"""What a folder already holds when a new result is written to it."""

import json
from pathlib import Path
from typing import Any


def read_json(path: Path) -> dict[str, Any]:
    """A stored object, or nothing if it is missing or damaged, which only means that work is done again."""
    try:
        stored = json.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError):
        return {}
    return stored if isinstance(stored, dict) else {}


def origin(result: dict[str, Any]) -> Path | None:
    """The video that a ``result.json`` is of or, if that is not known, its tracks file."""
    path = _video(result).get("path") or result.get("source")
    return Path(path).resolve() if isinstance(path, str) else None


def is_same_input(earlier: dict[str, Any], later: dict[str, Any]) -> bool:
    """True of a refit, of a video that has moved, and of a new run with another detector."""
    old, new = _video(earlier), _video(later)
    if not old or not new:
        return origin(earlier) == origin(later)
    agree = {fact for fact in new if old.get(fact) == new[fact]}
    # Videos without faces have equal tracks files, and one path may hold different videos in turn.
    return agree >= {"frames", "duration", "cuts"} and bool(agree & {"path", "tracks_digest"})


def has_new_tracklets(earlier: dict[str, Any], later: dict[str, Any]) -> bool:
    old, new = (_video(result).get("tracks_digest") for result in (earlier, later))
    return bool(old and new and old != new)


def _video(result: dict[str, Any]) -> dict[str, Any]:
    return video if isinstance(video := result.get("video"), dict) else {}
