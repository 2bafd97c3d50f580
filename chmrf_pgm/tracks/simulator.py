"""Seeded scenes with known identities, in which motion and appearance each mislead at times.

A scene is a run of shots, and a shot is a run of stretches. Its cast stands in pairs. Between two stretches
the two of a pair meet, are hidden for a moment, and then either pass each other or turn back, so a straight
line through the boxes may lead to the wrong person. Whoever has no partner is hidden by something else.
Each person's part in one stretch is a tracklet.
"""

import math
from dataclasses import dataclass

import numpy as np

from chmrf_pgm.support.errors import InputError
from chmrf_pgm.tracks.tracklets import Tracklets

SCREEN_WIDTH, SCREEN_HEIGHT = 1280, 720
USUAL_SHOTS = 8
USUAL_LENGTH = 30  # faces in a tracklet
HIDDEN_FRAMES = 4
TURN_BACK_CHANCE = 0.35
PROFILE = 1.3  # the furthest turn of a head, in radians
MOST_TRACKLETS = 1_000_000
MOST_VALUES = 2**30

# The length of each part of an appearance vector at difficulty 1, against an identity of length 1.
SHARED_POSE, OWN_POSE, LIGHTING, FRAME_NOISE = 1.3, 0.5, 0.4, 0.5


@dataclass(frozen=True, eq=False)
class Scene:
    """A simulated video.

    Attributes:
        tracklets: What a detector and a cautious tracker would give.
        identity: The true person of each face, or -1 for a false detection.
    """

    tracklets: Tracklets
    identity: np.ndarray


def simulate(
    *,
    people: int = 5,
    shots: int | None = None,
    seed: int = 0,
    faces: int | None = None,
    tracklets: int | None = None,
    dimensions: int = 16,
    difficulty: float = 1.0,
    false_tracklets: int = 0,
) -> Scene:
    """Make a scene with crossings, occlusions, cuts and pose changes.

    Args:
        people: The size of the cast. Everyone appears, if there are shots enough.
        shots: The number of shots: 8 by default, or as many as ``tracklets`` needs.
        seed: The same seed gives the same scene.
        faces: The exact number of true faces. By default, 30 for each tracklet on average.
        tracklets: The exact number of true tracklets. By default, about 8 in a shot.
        dimensions: The length of a feature vector.
        difficulty: Scales pose, lighting and noise against identity. At 0.3 appearance alone is enough.
        false_tracklets: Adds this many short false detections, with low confidence and identity -1.
    """
    counts = {"people": people, "shots": shots, "faces": faces, "tracklets": tracklets}
    for name, value in {**counts, "dimensions": dimensions}.items():
        if value is not None and not (isinstance(value, int | np.integer) and value >= 1):
            raise InputError(f"{name} must be a whole number of at least 1, not {value!r}.")
    if not 0 <= difficulty < math.inf or false_tracklets < 0:
        raise InputError("difficulty and false_tracklets must be 0 or more.")
    expected = (tracklets or 8 * (shots or USUAL_SHOTS)) + false_tracklets
    values = max(faces or USUAL_LENGTH * expected, people) * (dimensions + 16)
    if max(expected, people) > MOST_TRACKLETS or values > MOST_VALUES:
        raise InputError(
            f"A scene has at most {MOST_TRACKLETS:,} tracklets or people, and {MOST_VALUES:,} numbers. "
            "Ask for a smaller one."
        )

    rng = np.random.default_rng(seed)
    plans = _plan_shots(rng, people, shots, tracklets)
    lengths = _share_faces(rng, sum(count for _, count in plans), faces)
    looks = _Looks(rng, people, dimensions, difficulty)
    parts, first_frame, first_id = [], 1, 0
    for shot, (cast, count) in enumerate(plans):
        part = _film_shot(rng, looks, cast, lengths[first_id : first_id + count])
        part["shot"] = np.full(len(part["frame"]), shot)
        part["frame"] += first_frame
        part["tracklet"] += first_id
        first_frame, first_id = part["frame"].max() + 1, first_id + count
        parts.append(part)
    for extra in range(false_tracklets):
        parts.append(_false_detection(rng, looks, parts[rng.integers(len(plans))], first_id + extra))

    columns = {name: np.concatenate([part.pop(name) for part in parts]) for name in list(parts[0])}
    by_time = np.argsort(columns["frame"], kind="stable")
    columns = {name: columns.pop(name)[by_time] for name in list(columns)}
    identity = columns.pop("identity")
    confidence = np.where(identity < 0, 0.45, 0.88) + rng.uniform(-0.1, 0.1, len(identity))
    made = Tracklets(
        columns["frame"],
        columns["tracklet"],
        columns["box"].round(2),
        columns["feature"],
        shot=columns["shot"],
        confidence=confidence.round(3) if false_tracklets else None,
    )
    return Scene(made, identity)


def _plan_shots(
    rng: np.random.Generator, people: int, shots: int | None, tracklets: int | None
) -> list[tuple[np.ndarray, int]]:
    """The cast of each shot, and its number of tracklets."""
    if shots is None:
        shots = USUAL_SHOTS if tracklets is None else math.ceil(tracklets / 8)
    if tracklets is not None and tracklets < shots:
        raise InputError(f"{shots} shots need at least as many tracklets, not {tracklets}.")
    plans = []
    waiting = rng.permutation(people).tolist()  # those not yet seen go first
    for shot in range(shots):
        size = min(people, int(rng.choice([2, 2, 3, 3, 4])))
        count = size * int(rng.integers(2, 5)) if tracklets is None else (tracklets + shot) // shots
        size = min(size, count)
        newcomers = [waiting.pop() for _ in range(min(size, len(waiting)))]
        others = [person for person in rng.choice(people, size, replace=False) if person not in newcomers]
        plans.append((rng.permutation((newcomers + others)[:size]), count))
    return plans


def _share_faces(rng: np.random.Generator, tracklets: int, faces: int | None) -> np.ndarray:
    """Tracklet lengths of at least 1 that add up to ``faces``."""
    faces = faces or USUAL_LENGTH * tracklets
    if faces < tracklets:
        raise InputError(f"{tracklets} tracklets need at least as many faces, not {faces}.")
    shares = np.cumsum(rng.uniform(0.75, 1.0, tracklets))
    return 1 + np.diff(np.rint(shares / shares[-1] * (faces - tracklets)), prepend=0).astype(np.int64)


class _Looks:
    """Appearance = identity + a curve of poses, mostly the same for everyone + lighting + noise."""

    def __init__(self, rng: np.random.Generator, people: int, dimensions: int, difficulty: float) -> None:
        self.rng, self.dimensions, self.difficulty = rng, dimensions, difficulty
        self.identity = self.directions(people)
        self.pose_axes = SHARED_POSE * self.directions(3) + OWN_POSE * self.directions(people, 3)

    def directions(self, *shape: int) -> np.ndarray:
        """Random vectors of about unit length."""
        return self.rng.normal(size=(*shape, self.dimensions)) / math.sqrt(self.dimensions)

    def in_one_shot(self, person: np.ndarray, angle: np.ndarray) -> np.ndarray:
        curve = np.column_stack([np.sin(angle), np.cos(2 * angle), np.sin(3 * angle) / 2])
        pose = np.einsum("fa,fad->fd", curve, self.pose_axes[person])
        nuisance = pose + LIGHTING * self.directions(1) + FRAME_NOISE * self.directions(len(person))
        return (self.identity[person] + self.difficulty * nuisance).astype(np.float32)


def _film_shot(
    rng: np.random.Generator, looks: _Looks, cast: np.ndarray, lengths: np.ndarray
) -> dict[str, np.ndarray]:
    """The faces of one shot, with frames and tracklets counted from 0."""
    stretch, actor = np.divmod(np.arange(len(lengths)), len(cast))
    span = lengths.max() + HIDDEN_FRAMES
    entry = HIDDEN_FRAMES // 2 + rng.integers(lengths.max() - lengths + 1)
    tracklet = np.repeat(np.arange(len(lengths)), lengths)
    step = np.arange(len(tracklet)) - (np.cumsum(lengths) - lengths)[tracklet]
    phase = (entry[tracklet] + step) / span  # 0 and 1 at the meetings

    # The two of a pair swing to opposite sides of their meeting place, and change sides when they pass.
    pair, pairs = actor // 2, (len(cast) + 1) // 2
    passes = rng.random((stretch.max() + 1, pairs)) >= TURN_BACK_CHANCE
    side = (-1.0) ** (np.cumsum(passes, axis=0)[stretch, pair] + actor)
    room = SCREEN_WIDTH / pairs
    meeting = room * (np.arange(pairs) + rng.uniform(0.4, 0.6, pairs))
    size = (rng.uniform(80, 120) * rng.uniform(0.95, 1.05, len(cast)))[actor][tracklet]
    reach = rng.uniform(1.2, 1.6, len(cast))[actor][tracklet] * size
    x = meeting[pair][tracklet] + side[tracklet] * reach * np.sin(np.pi * phase)
    y = (SCREEN_HEIGHT * rng.uniform(0.3, 0.5) + rng.normal(0, 10, len(cast)))[actor][tracklet]
    box = np.column_stack([x - size / 2, y - size / 2, size, size]) + rng.normal(0, 1.5, (len(x), 4))

    # A head turns a little while it is seen, and further while it is hidden.
    moves = rng.normal(0, [0.6, 0.35], (stretch.max() + 1, len(cast), 2))
    wander = rng.uniform(-np.pi, np.pi, len(cast)) + np.cumsum(moves.sum(axis=2), axis=0)
    turn = wander[stretch, actor][tracklet] - moves[stretch, actor, 1][tracklet] * (1 - phase)
    person = cast[actor][tracklet]
    return {
        "frame": (stretch * span + entry)[tracklet] + step,
        "tracklet": tracklet,
        "box": box,
        "feature": looks.in_one_shot(person, PROFILE * np.sin(turn)),
        "identity": person,
    }


def _false_detection(
    rng: np.random.Generator, looks: _Looks, shot: dict[str, np.ndarray], tracklet: int
) -> dict[str, np.ndarray]:
    """A patch of background that passes for a face for up to five frames of ``shot``."""
    start = rng.choice(shot["frame"])
    frame = np.arange(start, min(start + rng.integers(1, 6), shot["frame"].max() + 1))
    size = rng.uniform(40, 100)
    box = [rng.uniform(0, SCREEN_WIDTH - size), rng.uniform(0, SCREEN_HEIGHT - size), size, size]
    feature = 2 * looks.directions(1) + FRAME_NOISE * looks.difficulty * looks.directions(len(frame))
    return {
        "frame": frame,
        "tracklet": np.full(len(frame), tracklet),
        "box": box + rng.normal(0, 1.5, (len(frame), 4)),
        "feature": feature.astype(np.float32),
        "identity": np.full(len(frame), -1),
        "shot": np.full(len(frame), shot["shot"][0]),
    }
