"""Learning the weights from labelled scenes, with JAX.

Both halves are logistic regressions. The examples for links are the candidates. The examples for people are
the merges that average linkage proposes, each counted by the faces that it would mend or spoil. Those are the
choices that decide a fit.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.flatten_util import ravel_pytree
from scipy.optimize import minimize
from scipy.sparse import csr_array

from chmrf_pgm.models.joint.evidence import (
    LINK_UNIT,
    Linking,
    Settings,
    among,
    measure_links,
    measure_people,
    sure_tracks,
    weighed,
)
from chmrf_pgm.models.joint.model import Model, Ties
from chmrf_pgm.models.joint.start import agglomerate
from chmrf_pgm.models.links import LONGEST_GAP, best_links
from chmrf_pgm.models.review.hints import Hints, resolve
from chmrf_pgm.support.errors import InputError
from chmrf_pgm.tracks.tracklets import Tracklets

Labelled = tuple[Tracklets, np.ndarray]
Arrays = dict[str, np.ndarray]

# These five scale whole factors, and are not learned: the cues' own weights set the log odds.
# The coupling is enough that a link is broken sooner than paid for.
BLANK = {"beta": 1.0, "gamma": 0.3, "link": 2 * LINK_UNIT, "coupling": 4 * LINK_UNIT, "appearance": 0.1}
# The weight of a Gaussian prior, against one whole scene: for learning from nothing, and for adapting.
WEAK_PRIOR, FIRM_PRIOR = 0.0005, 0.5
# A stray part costs more than its faces, since it is also a person too many.
SPLIT_COST = 1.5
FEW_FACES = 4
MOST_TRACKLETS = 3000


class Examples(NamedTuple):
    """Choices to learn from: each one's cues, and how much speaks for a yes and for a no."""

    cues: Arrays
    yes: np.ndarray
    no: np.ndarray


def learn_weights(scenes: list[Labelled], start: Mapping[str, float] | None, seed: int) -> dict[str, float]:
    """Adapt ``start`` to these scenes, or if it is ``None``, learn from them alone."""
    return learn_from([Material(*scene, seed) for scene in scenes], start)


def learn_from(materials: list["Material"], start: Mapping[str, float] | None) -> dict[str, float]:
    prior = WEAK_PRIOR if start is None else FIRM_PRIOR
    links = [material.links for material in materials]
    weights = fit_links(links, {**BLANK, **(start or {})}, prior) if materials else {}
    people = [material.people(weights) for material in materials]
    if not any(len(part.yes) for scene in links + people for part in scene):
        raise InputError("No scene has two identified tracklets, so there is nothing to learn. Add one.")
    return fit_people(people, weights, prior)


class Material:
    """The examples that one scene gives. They are kept, so that leaving scenes out in turn costs little."""

    def __init__(self, tracklets: Tracklets, identity: np.ndarray, seed: int) -> None:
        parts = excerpts(tracklets, identity, np.random.default_rng(seed))
        self._parts = [(measure_links(part, Settings()), truth) for part, truth in parts]
        self.links = [link_examples(*part) for part in self._parts[:1] + _blind(*self._parts[0])]
        self._people: dict[tuple[int, bytes], Examples] = {}

    def people(self, weights: Mapping[str, float]) -> list[Examples]:
        """The choices between people, on the tracks that these link weights give."""
        found = []
        for number, (linking, truth) in enumerate(self._parts):
            if linking.faces:
                tracks = sure_tracks(linking, weights, None)
                if (key := (number, tracks.tobytes())) not in self._people:
                    self._people[key] = merge_examples(linking, tracks, truth, weights)
                found.append(self._people[key])
        return found


def excerpts(tracklets: Tracklets, identity: np.ndarray, rng: np.random.Generator) -> Iterator[Labelled]:
    """The scene and parts of it, so that the weights suit short clips and trailers too."""
    count, order = len(tracklets), np.argsort(tracklets.first_frame, kind="stable")
    pieces = [order, *np.array_split(order, 2 if count < 150 else 4)] if count >= 40 else [order]
    pieces += [
        rng.permutation(count)[: max(int(share * count), min(count, 14))] for share in (0.15, 0.3, 0.6)
    ]
    # In a trailer, many people are seen only once or twice.
    shuffled = rng.permutation(count)
    person = _faces_by_person(tracklets.index, identity).argmax(axis=1)[shuffled]
    turn = np.array([(person[:place] == one).sum() for place, one in enumerate(person)])
    pieces.append(shuffled[turn < rng.integers(1, 5, person.max() + 1)[person]])
    # An interview has two people, and a lecture has one and perhaps a guest.
    leads = np.argsort(-np.bincount(person)[1:], kind="stable")[:3] + 1
    for lead, other in zip(leads, np.roll(leads, 1), strict=True):
        own, guest = (shuffled[person == one][:150] for one in (lead, other))
        pieces.append(np.concatenate([own, guest[: rng.choice([0, 2 + len(own) // 6, len(own)])]]))
    for piece in pieces:
        rows = np.isin(tracklets.index, piece[:MOST_TRACKLETS])
        yield _rows_of(tracklets, rows), identity[rows]
    if tracklets.feature is not None and np.median(tracklets.lengths) > 2 * FEW_FACES:
        # A pipeline may describe only a few faces of each tracklet.
        for few in (FEW_FACES - 1, FEW_FACES + 1):
            described = np.isin(np.arange(tracklets.n_faces), tracklets.sample_rows(few)[0])
            yield _rows_of(tracklets, identity > -2, feature=tracklets.feature * described[:, None]), identity


def link_examples(linking: Linking, identity: np.ndarray) -> Examples:
    """Each candidate link, and whether it is true: the soonest that continues the same person."""
    candidates = linking.candidates
    source, target = _faces_by_person(linking.tracklets.index, identity).argmax(axis=1)[candidates.pairs].T
    same = (source == target) & (source > 0)
    truth = best_links(candidates, same * (2 * LONGEST_GAP - candidates.gap))
    used = (truth | ~same) & (source + target > 0)
    # The few candidates of a short clip say less than the many of a crowd.
    weight = 1 / max(used.sum(), 200)
    cues = {name: cue[used] for name, cue in linking.cues.items()}
    return Examples(cues, weight * truth[used], weight * ~truth[used])


def merge_examples(
    linking: Linking, tracks: np.ndarray, identity: np.ndarray, weights: Mapping[str, float]
) -> Examples:
    """Each merge of average linkage on likeness: its mean cues, and the faces that it mends and spoils."""
    tracklets, evidence = linking.tracklets, measure_people(linking, tracks)
    model = Model(linking, evidence, weights, resolve(Hints(), tracklets, None))
    pairs, seen, count = evidence.pairs, tracks[tracklets.index] >= 0, len(evidence.mass)
    faces = _faces_by_person(tracks[tracklets.index[seen]], identity[seen])[:, 1:]
    if faces.any(axis=1).sum() < 2:
        return Examples({}, np.empty(0), np.empty(0))

    unit, apart = evidence.stands_for * evidence.mass[pairs].prod(axis=1), among(tracks, model.overlaps)
    given = model.same_cues(weights["gamma"])
    scores = np.append(given["same_likeness"] * unit, np.full(len(apart), -1e15))
    ties = Ties(np.concatenate([pairs, apart]), scores, np.append(unit, np.ones(len(apart))))
    merges, heights, units = agglomerate(count, ties)

    members, screen_time = [[track] for track in range(count)], faces.sum(axis=0)
    merge_of, (mended, spoiled) = np.zeros((count, count), np.int32), np.zeros((2, len(merges)))
    for merge, (kept, gone) in enumerate(merges):
        merge_of[np.ix_(members[kept], members[gone])] = merge
        # A group is named after its main person. If two groups differ, the lesser loses its name, but that
        # costs only as far as it held that person's faces: a stray part was misnamed already.
        lesser, greater = sorted([faces[kept], faces[gone]], key=np.max)
        mended[merge] = (lesser + greater).max() - greater.max()
        spoiled[merge] = (lesser.max() - mended[merge]) * lesser.max() / max(screen_time[lesser.argmax()], 1)
        faces[kept] += faces[gone]
        members[kept] += members[gone]
    merge_of = merge_of + merge_of.T

    cues = {n: np.bincount(merge_of[*pairs.T], unit * cue, len(merges)) / units for n, cue in given.items()}
    is_allowed, total = heights > -1e3, screen_time.sum()
    cues = {name: cue[is_allowed] for name, cue in cues.items()}
    return Examples(cues, SPLIT_COST * mended[is_allowed] / total, spoiled[is_allowed] / total)


def fit_links(scenes: list[list[Examples]], weights: Mapping[str, float], prior: float) -> dict[str, float]:
    if (examples := _pooled(scenes)) is None:
        return {**dict.fromkeys(scenes[0][0].cues, 0.0), **weights}
    return {**weights, **_regression(examples, weights, prior)}


def fit_people(scenes: list[list[Examples]], weights: Mapping[str, float], prior: float) -> dict[str, float]:
    if (examples := _pooled(scenes)) is None:
        return dict(weights)
    return {**weights, **_regression(examples, weights, prior)}


def _regression(examples: Examples, weights: Mapping[str, float], prior: float) -> dict[str, float]:
    """The cues' likeliest weights, under a Gaussian prior around their present ones."""
    with jax.enable_x64(True):
        start, unravel = ravel_pytree({name: float(weights.get(name, 0.0)) for name in examples.cues})
        # A cue with small values needs a large weight, so the prior is on each cue's usual effect.
        counts = examples.yes + examples.no
        squares, _ = ravel_pytree(
            {name: counts @ cue**2 / (counts @ (cue != 0) + 1e-12) for name, cue in examples.cues.items()}
        )

        @jax.jit
        @jax.value_and_grad
        def loss(flat: Any, given: Examples) -> Any:
            odds = weighed(given.cues, unravel(flat))
            surprise = given.yes @ jax.nn.softplus(-odds) + given.no @ jax.nn.softplus(odds)
            return surprise + prior / 2 * (squares + 0.01) @ (flat - start) ** 2

        given = jax.device_put(examples)
        found = minimize(loss, start, args=(given,), jac=True, method="BFGS", options={"gtol": 1e-7}).x
        return {name: float(value) for name, value in unravel(found).items()}


def _pooled(scenes: list[list[Examples]]) -> Examples | None:
    """All the examples, with each scene's weight shared among its excerpts. The whole scene counts twice."""
    parts = [
        part._replace(yes=part.yes / (len(scene) + 1), no=part.no / (len(scene) + 1))
        for scene in scenes
        for part in scene[:1] + scene
        if len(part.yes)
    ]
    return jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts) if parts else None


def _rows_of(tracklets: Tracklets, rows: np.ndarray, **changes: Any) -> Tracklets:
    given = {name: value[rows] if np.ndim(value) else value for name, value in tracklets._arguments().items()}
    return Tracklets(**{**given, **changes})


def _blind(linking: Linking, identity: np.ndarray) -> list[tuple[Linking, np.ndarray]]:
    """The same scene with its features hidden, if it is a video that has any."""
    if linking.faces is None or not len(linking.candidates):
        return []
    return [(measure_links(_rows_of(linking.tracklets, identity > -2, feature=None), Settings()), identity)]


def _faces_by_person(group: np.ndarray, identity: np.ndarray) -> np.ndarray:
    """Each group's count of faces of nobody, and then of each person."""
    codes = np.unique(np.append(identity, -1), return_inverse=True)[1][:-1]
    return csr_array((np.ones(len(group)), (group, codes))).toarray()
