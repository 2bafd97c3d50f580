"""What a search gives, and its form as a table."""

from collections.abc import Sequence
from dataclasses import dataclass

from chmrf_pgm.support.names import one_line


@dataclass(frozen=True, kw_only=True)
class Hit:
    """One track that a search found. ``pandas.DataFrame(hits)`` makes a table of a list of them.

    Attributes:
        video: The video's file name, with its folders if two in the index have that name.
        path: Where the video lay when it was run, or its tracks file if the video is not known.
        track: The track's number in that video's ``faces.csv``.
        person: The person's number there.
        name: The person's name there, or None.
        start_seconds: When the track's first frame appears.
        end_seconds: When its last frame ends.
        start_frame: Its first frame.
        end_frame: Its last frame.
        distance: The set distance to the query, comparable within one search. None if not reranked.
        hamming: The number of bits in which its code differs from the query's.
    """

    video: str
    path: str
    track: int
    person: int
    name: str | None
    start_seconds: float
    end_seconds: float
    start_frame: int
    end_frame: int
    distance: float | None
    hamming: int


def as_table(hits: Sequence[Hit]) -> str:
    from rich.cells import cell_len

    rows = [("video", "track", "start, s", "end, s", "frames", "distance", "name")]
    rows += [
        (
            one_line(hit.video),
            str(hit.track),
            f"{hit.start_seconds:.2f}",
            f"{hit.end_seconds:.2f}",
            f"{hit.start_frame}-{hit.end_frame}",
            f"{hit.hamming} bits" if hit.distance is None else f"{hit.distance:.2f}",
            one_line(hit.name or ""),
        )
        for hit in hits
    ]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for video, *numbers, name in rows:
        aligned = [number.rjust(width) for number, width in zip(numbers, widths[1:-1], strict=True)]
        lines.append("  ".join([video + " " * (widths[0] - cell_len(video)), *aligned, name]).rstrip())
    return "\n".join(lines)
