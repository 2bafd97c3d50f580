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
from scipy.special import expit

from chmrf_pgm.models.joint.appearance import STRANGER_RATIO, group_means, unit_rows
from chmrf_pgm.models.joint.model import CLEAR, Model
from chmrf_pgm.support.errors import InputError
from chmrf_pgm.support.names import folded
from chmrf_pgm.tracks.tracklets import Tracklets

# A face can be a still's person only within this share of the usual squared distance between two people.
# Within the second share it surely is.
NEAR, VERY_NEAR = 0.9, 0.65
# The likeness of a person's mean face to a name's at which the odds are even, as a share of one person's.
EVEN_LIKENESS = 0.55
FACES_PER_TRACKLET, FACES_PER_PERSON, MOST_PEOPLE = 16, 64, 16


@dataclass(frozen=True, eq=False)
class Cast:
    """By label: the names found, the chance that each is right, and each tracklet's score for it."""

    names: dict[int, str]
    chances: dict[int, float]
    scores: np.ndarray


def find_cast(gallery: Mapping[str, Any], model: Model, labels: np.ndarray, label_count: int) -> Cast:
    """Give each name to the label that resembles it most, unless none does.

    Masked features, such as the clothing that a tight crop does not show, are rough guesses. They help to
    choose who gets a name, but not to decide whether anybody does.
    """
    tracklets, evidence = model.linking.tracklets, model.evidence
    if tracklets.feature is None or evidence is None:
        raise InputError("A gallery needs features to compare with, and these tracklets have none. Add them.")
    stills = [_checked(name, given, tracklets.feature.shape[1]) for name, given in gallery.items()]
    mass = model.mass * model.is_judged * (labels < label_count)
    people = np.where(mass > 0, labels, -1)
    ratios = _distance_ratios(stills, tracklets, tracklets.feature, people)
    for number, denied in model.knowledge.not_named:
        ratios[number, [folded(str(name)) == denied for name in gallery]] = np.inf
    is_near = ratios < NEAR

    # A person's mean face is far steadier than any one track's, and so is the mean of a name's stills.
    named = unit_rows(np.array([evidence.looks.metric.embed(own.data).mean(axis=0) for own in stills]))
    points = evidence.looks.means[evidence.tracks]
    means = unit_rows(group_means(points, people.clip(0), mass, label_count))
    slope = model.weights["same_likeness"]
    by_label, by_tracklet = (
        slope * (rows @ named.T - EVEN_LIKENESS * evidence.looks.scale.level) for rows in (means, points)
    )
    if len(np.unique(people[people >= 0])) <= 2:
        # So few people set a poor scale, and it is enough that most of a person's faces are very near.
        very_near = group_means(1.0 * (ratios < VERY_NEAR), people.clip(0), mass, label_count)
        by_label = np.maximum(by_label, CLEAR * (2 * very_near - 1))
    # The odds fall with the share of the person that is near the stills at all.
    with np.errstate(divide="ignore"):
        by_label += np.log(group_means(1.0 * is_near, people.clip(0), mass, label_count))

    cast = Cast({}, {}, np.zeros((len(labels), label_count)))
    for label, name in zip(*linear_sum_assignment(by_label.clip(0), maximize=True), strict=True):
        if by_label[label, name] > 0:
            # The stills are one more track of that person, and a poor one, so they only ever attract.
            own_mass = np.log2(1 + len(stills[name]))
            unit = model.weights["beta"] * mass * own_mass / (own_mass + mass[people == label].sum())
            cast.scores[:, label] = unit * is_near[:, name] * by_tracklet[:, name].clip(0)
            rivals = np.logaddexp.reduce(np.append(np.delete(by_label[label], name), 0.0))
            cast.names[int(label)] = str(list(gallery)[name])
            cast.chances[int(label)] = float(expit(by_label[label, name] - rivals))
    return cast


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


def _distance_ratios(
    stills: list[np.ma.MaskedArray], tracklets: Tracklets, features: np.ndarray, people: np.ndarray
) -> np.ndarray:
    """Each tracklet's squared distance to each name's nearest still, over that usual between two people."""
    rows, starts = tracklets.sample_rows(FACES_PER_TRACKLET)
    seen = tracklets.has_feature[rows]
    known = [~np.ma.getmaskarray(own) for own in stills]
    ratio = np.full((len(tracklets), len(stills)), np.inf)
    for shown in np.unique(np.concatenate(known), axis=0):
        faces = features[np.ix_(rows, shown)]
        alike = {
            name: stills[name].data[np.ix_(chosen, shown)]
            for name, mask in enumerate(known)
            if (chosen := (mask == shown).all(axis=1)).any()
        }
        if usual := _usual_distance(faces[seen], people[tracklets.index[rows[seen]]], list(alike.values())):
            for name, own in alike.items():
                nearest = np.minimum.reduceat(np.where(seen, _nearest(faces, own), np.inf), starts[:-1])
                ratio[:, name] = np.minimum(ratio[:, name], nearest / usual)
    return ratio


def _usual_distance(faces: np.ndarray, person: np.ndarray, stills: list[np.ndarray]) -> float:
    """The median squared distance from a face to the nearest face of another person."""
    counts = np.bincount(person[person >= 0])
    groups = [faces[person == p] for p in np.argsort(-counts, kind="stable")[:MOST_PEOPLE] if counts[p]]
    if len(groups) < 2:
        groups = stills[:MOST_PEOPLE]
    if len(groups) < 2:
        return STRANGER_RATIO * 2 * float(faces.var(axis=0).sum())
    groups = [group[:: 1 + len(group) // FACES_PER_PERSON] for group in groups]
    return float(np.median([np.median(_nearest(*pair)) for pair in permutations(groups, 2)]))


def _nearest(faces: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The squared distance from each face to the nearest of the others, a block of faces at a time."""
    blocks = np.array_split(faces, 1 + len(faces) * len(others) // 2**22)
    return np.concatenate([cdist(block, others, "sqeuclidean").min(axis=1) for block in blocks])
