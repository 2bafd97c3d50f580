"""Named stills as unary factors: they name the people who resemble them, and leave strangers alone.

The video's own metric tells its people apart best, but maps anyone else near to one of them. So it chooses
who gets a name, and the distance in the features as they are decides whether anybody does.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import permutations
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from chmrf_pgm.models.joint.appearance import group_means
from chmrf_pgm.models.joint.evidence import Evidence, Looks
from chmrf_pgm.sets.distances import paired_set_distances
from chmrf_pgm.support.errors import InputError
from chmrf_pgm.tracks.tracklets import Tracklets

# A still comes from another day and camera, so it is never as near as a shot of the same video: this many of
# the strangers' spreads are forgiven.
ALLOWANCE = 1.0
# A face can be a still's person only within this share of the usual squared distance between two people.
NEAR = 0.65
# With nobody else to measure by, two people are taken to differ this many times as much as one varies.
LONE_RATIO = 4.0
FACES_PER_TRACKLET, FACES_PER_PERSON, MOST_PEOPLE = 16, 64, 16


@dataclass(frozen=True, eq=False)
class Cast:
    """The names that were found in the video, their labels, and each tracklet's evidence for each."""

    names: dict[int, str]
    scores: np.ndarray


def find_cast(gallery: Mapping[str, Any], evidence: Evidence, labels: np.ndarray, label_count: int) -> Cast:
    """Give each name to the label that resembles it most, unless none does.

    Masked features, such as the clothing that a tight crop does not show, are rough guesses. They help to
    choose who gets a name, but not to decide whether anybody does.
    """
    features, looks = evidence.tracklets.feature, evidence.looks
    if features is None or looks is None:
        raise InputError("A gallery needs features to compare with, and these tracklets have none. Add them.")
    stills = [_checked(name, given, features.shape[1]) for name, given in gallery.items()]
    somebody = labels < label_count
    is_near = _distance_ratios(stills, evidence.tracklets, features, np.where(somebody, labels, -1)) < NEAR
    by_tracklet = _likeness(stills, looks)[evidence.tracks]
    if (
        len(np.unique(labels[somebody])) == 1
    ):  # The metric is centred on that person, so its angles are noise.
        by_tracklet = is_near.astype(float)

    # A still matches only tracks with its pose, so a label is judged halfway between its mean and best track.
    best = np.full((label_count, len(stills)), -1e3)
    np.maximum.at(best, labels[somebody], by_tracklet[somebody])
    mean = group_means(by_tracklet[somebody], labels[somebody], evidence.shares[somebody], label_count)
    match = ((best + mean) / 2).clip(0) * is_near.any(axis=0)

    scores, names = np.zeros((len(labels), label_count)), {}
    for label, name in zip(*linear_sum_assignment(match, maximize=True), strict=True):
        if match[label, name] > 0 and is_near[labels == label, name].any():
            most = np.where(is_near[:, name], np.inf, 0.0)  # Only a near face is drawn to the name.
            scores[:, label] = evidence.shares * by_tracklet[:, name].clip(-1.0, most)
            names[int(label)] = str(list(gallery)[name])
    return Cast(names, scores)


def _checked(name: str, given: Any, length: int) -> np.ma.MaskedArray:
    try:
        rows: np.ma.MaskedArray = np.ma.array(given, dtype=float, ndmin=2)
    except (TypeError, ValueError) as error:
        raise InputError(f"The gallery's '{name}' must be an array of features, one row a still.") from error
    if rows.shape[1:] != (length,) or not len(rows) or not np.isfinite(rows.data).all():
        raise InputError(
            f"The gallery's '{name}' has shape {rows.shape}, but needs one finite row of {length} features "
            "for each still. Make them with the embedder that made the tracklets' features."
        )
    return rows


def _likeness(stills: list[np.ma.MaskedArray], looks: Looks) -> np.ndarray:
    """For each sure track and each name, the evidence that they are one person, by their nearest faces."""
    mapped = [looks.metric(own.data) for own in stills]
    tracks, names = np.indices((len(looks.sets), len(stills)))
    pairs = np.column_stack([tracks.ravel(), len(looks.sets) + names.ravel()])
    squared = paired_set_distances(looks.sets + mapped, pairs, metric="nearest") ** 2
    return looks.nearest_scale.evidence(squared).reshape(tracks.shape) + ALLOWANCE


def _distance_ratios(
    stills: list[np.ma.MaskedArray], tracklets: Tracklets, features: np.ndarray, people: np.ndarray
) -> np.ndarray:
    """Each tracklet's squared distance to each name's nearest still, over that usual between two people."""
    rows, starts = tracklets.sample_rows(FACES_PER_TRACKLET)
    known = [~np.ma.getmaskarray(own) for own in stills]
    ratio = np.full((len(tracklets), len(stills)), np.inf)
    for shown in np.unique(np.concatenate(known), axis=0):
        faces = features[np.ix_(rows, shown)]
        alike = {
            name: stills[name].data[np.ix_(chosen, shown)]
            for name, mask in enumerate(known)
            if (chosen := (mask == shown).all(axis=1)).any()
        }
        if usual := _usual_distance(faces, people[tracklets.index[rows]], list(alike.values())):
            for name, own in alike.items():
                nearest = np.minimum.reduceat(_nearest(faces, own), starts[:-1])
                ratio[:, name] = np.minimum(ratio[:, name], nearest / usual)
    return ratio


def _usual_distance(faces: np.ndarray, person: np.ndarray, stills: list[np.ndarray]) -> float:
    """The median squared distance from a face to the nearest face of another person."""
    counts = np.bincount(person[person >= 0])
    groups = [faces[person == p] for p in np.argsort(-counts, kind="stable")[:MOST_PEOPLE] if counts[p]]
    if len(groups) < 2:
        groups = stills[:MOST_PEOPLE]
    if len(groups) < 2:
        return LONE_RATIO * 2 * float(faces.var(axis=0).sum())
    groups = [group[:: 1 + len(group) // FACES_PER_PERSON] for group in groups]
    return float(np.median([np.median(_nearest(*pair)) for pair in permutations(groups, 2)]))


def _nearest(faces: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The squared distance from each face to the nearest of the others, a block of faces at a time."""
    blocks = np.array_split(faces, 1 + len(faces) * len(others) // 2**22)
    return np.concatenate([cdist(block, others, "sqeuclidean").min(axis=1) for block in blocks])
