"""Learning the link and coupling weights from labelled scenes."""

import warnings
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from chmrf_pgm.learning.learner import learn
from chmrf_pgm.models.joint.builder import build_graph
from chmrf_pgm.models.joint.evidence import gather_evidence
from chmrf_pgm.models.joint.link_gains import best_links
from chmrf_pgm.models.links import LONGEST_GAP
from chmrf_pgm.models.weights import Weights
from chmrf_pgm.support.errors import InputError
from chmrf_pgm.tracks.scores import label_codes
from chmrf_pgm.tracks.simulator import Scene
from chmrf_pgm.tracks.tracklets import Tracklets

LEARNED = ("link", "coupling")


def learn_weights(scenes: Iterable[Any], seed: int) -> Weights:
    """Maximise each scene's pseudo-likelihood of its truth, and average by the scenes' sizes."""
    rng, estimates, sizes = np.random.default_rng(seed), [], []
    for number, scene in enumerate(scenes):
        pair = (scene.tracklets, scene.identity) if isinstance(scene, Scene) else scene
        if not isinstance(pair, tuple | list) or len(pair) != 2 or not isinstance(pair[0], Tracklets):
            raise InputError(f"Scene {number} must be a pair: Tracklets, and the identity of each face.")
        tracklets = pair[0]
        identity = label_codes(pair[1], f"The identities of scene {number}", tracklets.n_faces)
        if len(tracklets) and (estimate := _learn_from(tracklets, identity, rng)) is not None:
            estimates.append(estimate)
            sizes.append(len(tracklets))
    if not estimates:
        raise InputError(
            "No scene has tracklets that could be linked, so there is nothing to learn. Add one."
        )
    return replace(Weights(), **dict(zip(LEARNED, np.average(estimates, 0, sizes).tolist(), strict=True)))


def _learn_from(tracklets: Tracklets, identity: np.ndarray, rng: np.random.Generator) -> list[float] | None:
    evidence = gather_evidence(tracklets, "nearest", "whitening", rng)
    candidates = evidence.candidates
    if not len(candidates):
        return None
    # A tracklet is whoever most of its faces are. Those that are nobody share label 0, and have no true
    # links.
    labels = csr_array((np.ones(len(identity)), (tracklets.index, identity + 1))).argmax(axis=1)
    same = (labels[candidates.source] == labels[candidates.target]) & (labels[candidates.source] > 0)
    successors = best_links(candidates, np.where(same, 2 * LONGEST_GAP - candidates.gap, -1.0))

    graph = build_graph(evidence, Weights(), labels, labels.max() + 1)
    truth = {"y": labels, "link": candidates.link_states(successors)}
    with warnings.catch_warnings(action="ignore"):
        learned = learn(graph, truth, method="pseudo-likelihood", params=LEARNED, seed=rng)
    return [learned.params[name] for name in LEARNED]
