"""The joint graph: a label and a successor for each tracklet, and the factors of Eq. 1 to 7."""

from dataclasses import asdict

import numpy as np

from chmrf_pgm.factors.gaussian import Gaussian, log_densities
from chmrf_pgm.factors.potts import Potts
from chmrf_pgm.factors.table import Table
from chmrf_pgm.factors.unary import Unary
from chmrf_pgm.graph.factor_graph import FactorGraph
from chmrf_pgm.graph.params import Param
from chmrf_pgm.models.joint.appearance import group_means
from chmrf_pgm.models.joint.evidence import Evidence
from chmrf_pgm.models.joint.start import OVERLAP_PENALTY
from chmrf_pgm.models.links import add_coupling, add_links
from chmrf_pgm.models.weights import LARGEST, Weights

# One person can look quite unlike themselves, so unlikeness says only so much.
MOST_AGAINST = -3.0
# Where the number of people forced merges of seeming strangers, evidence is raised by this share of their
# deficit.
# With none, the search would even out the sizes of the people; with all, one person would swallow the
# doubtful.
FORGIVEN = 0.5
# Without features labels are arbitrary, and must never outweigh a link.
BLIND_OVERLAP_PENALTY = 1e-4
PRIOR_SPREAD = 0.5


def build_graph(
    evidence: Evidence,
    weights: Weights,
    labels: np.ndarray,
    label_count: int,
    *,
    nobody_scores: np.ndarray | None = None,
    gaussians: bool = True,
    level: float = 0.0,
) -> FactorGraph:
    """The Gaussians are fitted to ``labels``. ``nobody_scores`` adds a state for false detections."""
    weight = {name: _weight(name, value) for name, value in asdict(weights).items()}
    graph, overlaps, looks = FactorGraph(), evidence.tracklets.overlaps, evidence.looks
    states = label_count + (nobody_scores is not None)
    y = graph.variables("y", len(labels), states)

    # P(U | y), Eq. 2, with one spherical covariance. A tracklet's faces are too alike to count one by one.
    nobody_scores = None if nobody_scores is None else nobody_scores + 0 * weight["appearance"]
    if looks is not None and gaussians:
        means, dimensions = fitted_means(evidence, labels, label_count, states), looks.means.shape[1]
        variance = max(
            np.average((looks.means - means[labels]) ** 2, axis=0, weights=evidence.shares).mean(),
            0.1 / dimensions,
        )
        shares = weight["appearance"] * (evidence.shares / dimensions)
        graph.add(
            Gaussian(y, looks.means, Param("means", means), variance, weights=shares, name="appearance")
        )
        if nobody_scores is not None:
            # Nobody has no looks of their own, and scores what a usual member of a person does.
            usual = -0.5 * dimensions * (1 + np.log(2 * np.pi * variance))
            nobody_scores = nobody_scores + shares * (
                usual - log_densities(looks.means, means[-1:], np.array(variance))[:, 0]
            )

    # P(M | O) and psi_p1, Eq. 3 and 5.
    add_links(graph, evidence.candidates, weight["link"] * evidence.gains)

    # psi_p2, Eq. 6. V has two parts: tracklets that share a frame repel, and tracks that look alike attract.
    penalty = BLIND_OVERLAP_PENALTY if looks is None else OVERLAP_PENALTY
    graph.add(Potts(y, overlaps, -penalty, name="psi_p2 overlap"))
    if looks is not None:
        edges, similarity = similarity_edges(evidence, level)
        graph.add(Potts(y, edges, weight["beta"] * similarity, name="psi_p2 similarity"))

    # psi_p3, Eq. 7.
    add_coupling(graph, evidence.candidates, weight["coupling"])

    if nobody_scores is not None:
        is_nobody = np.arange(states) == label_count
        graph.add(Unary(y, nobody_scores[:, None] * is_nobody, name="nobody"))
        # Any number of false detections may share a frame.
        graph.add(
            Table([y[overlaps[:, 0]], y[overlaps[:, 1]]], penalty * np.diag(is_nobody), name="nobody overlap")
        )
    return graph


def fitted_means(evidence: Evidence, labels: np.ndarray, label_count: int, states: int) -> np.ndarray:
    """The M step, Eq. 18. An unused label, and nobody, sit at the origin, which is the video's mean face."""
    assert evidence.looks is not None
    means = group_means(evidence.looks.means, labels, evidence.shares, states)
    means[label_count:] = 0.0
    return means


def similarity_edges(evidence: Evidence, level: float) -> tuple[np.ndarray, np.ndarray]:
    """V between tracklets: the evidence for each pair of tracks, shared among edges that touch all their
    tracklets.
    """
    assert evidence.looks is not None
    resemblance, tracks = evidence.looks.resemblance, evidence.tracks
    pairs = resemblance.pairs
    totals = evidence.reliability[pairs].prod(axis=1) * np.maximum(
        resemblance.evidence - max(level, FORGIVEN * level), MOST_AGAINST
    )

    sizes = np.bincount(tracks)
    members, first = np.argsort(tracks, kind="stable"), np.cumsum(sizes) - sizes
    counts = sizes[pairs].max(axis=1, initial=1)
    pair = np.repeat(np.arange(len(pairs)), counts)
    turn = np.arange(len(pair)) - np.repeat(np.cumsum(counts) - counts, counts)
    edges = members[first[pairs[pair]] + turn[:, None] % sizes[pairs[pair]]]
    # Longer tracklets carry more of it.
    heft = evidence.tracklets.lengths[edges].prod(axis=1).astype(float)
    return edges, totals[pair] * heft / np.bincount(pair, heft)[pair]


def _weight(name: str, value: float) -> Param:
    """A weight with a prior around its first value: labels that satisfy every constraint would send it to
    infinity.
    """
    spread = PRIOR_SPREAD * max(value, 0.1)
    return Param(
        name, value, bounds=(0.0, LARGEST), prior=lambda weight: -0.5 * ((weight - value) / spread) ** 2
    )
