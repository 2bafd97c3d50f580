"""Named stills as unary factors: they name the people who resemble them, and leave strangers alone."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from chmrf_pgm.models.joint.appearance import group_means
from chmrf_pgm.models.joint.evidence import Evidence
from chmrf_pgm.sets.distances import paired_set_distances
from chmrf_pgm.support.errors import InputError

# A still comes from another day and camera, so it is never as near as a shot of the same video: this many of the
# strangers' spreads are forgiven.
ALLOWANCE = 1.0
BEST_TRACKS = 3


@dataclass(frozen=True, eq=False)
class Cast:
    """The names that were found in the video, their labels, and each tracklet's evidence for each."""

    names: dict[int, str]
    scores: np.ndarray


def stills_evidence(gallery: Mapping[str, Any], evidence: Evidence) -> np.ndarray:
    """For each sure track and each name, the evidence that they are one person, by their nearest faces."""
    features, looks = evidence.tracklets.feature, evidence.looks
    if features is None or looks is None:
        raise InputError("A gallery needs features to compare with, and these tracklets have none. Add them.")
    stills = []
    for name, given in gallery.items():
        rows = np.atleast_2d(np.asarray(given, dtype=float))
        if rows.shape[1:] != features.shape[1:] or not len(rows) or not np.isfinite(rows).all():
            raise InputError(
                f"The gallery's '{name}' has shape {rows.shape}, but needs one finite row of {features.shape[1]} "
                "features for each still. Make them with the embedder that made the tracklets' features."
            )
        stills.append(looks.metric(rows))
    tracks, names = np.indices((len(looks.sets), len(stills)))
    pairs = np.column_stack([tracks.ravel(), len(looks.sets) + names.ravel()])
    squared = paired_set_distances(looks.sets + stills, pairs, metric="nearest") ** 2
    return looks.nearest_scale.evidence(squared).reshape(tracks.shape) + ALLOWANCE


def find_cast(gallery: Mapping[str, Any], evidence: Evidence, labels: np.ndarray, label_count: int) -> Cast:
    """Give each name to the label that resembles it most, unless none does."""
    by_track = stills_evidence(gallery, evidence)
    by_tracklet = by_track[evidence.tracks]
    somebody = labels < label_count
    # One still matches only the tracks with its pose, so a label is judged halfway between its mean and best track.
    best = np.full((label_count, len(gallery)), -1e3)
    np.maximum.at(best, labels[somebody], by_tracklet[somebody])
    match = (
        best + group_means(by_tracklet[somebody], labels[somebody], evidence.shares[somebody], label_count)
    ) / 2
    pairs = [
        pair
        for pair in zip(*linear_sum_assignment(match.clip(0), maximize=True), strict=True)
        if match[pair] > 0
    ]

    scores, names = np.zeros((len(labels), label_count)), list(gallery)
    for label, name in pairs:
        scores[:, label] = evidence.shares * by_tracklet[:, name].clip(-1.0)
    return Cast({int(label): str(names[name]) for label, name in pairs}, scores)
