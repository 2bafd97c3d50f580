"""The default graph: a label and a successor for each tracklet, and the factors of Eq. 1 to 7.

score = appearance * sum_i log N(x_i | mu_yi)      the Gaussians, Eq. 2
      + link * sum_ij O_ij M_ij                    the link similarity, Eq. 3
      + log [no tracklet has two predecessors]     psi_p1, Eq. 5
      + beta * sum_ij V_ij(gamma) [y_i = y_j]      psi_p2, Eq. 6
      - overlap * sum_ij [i meets j] [y_i = y_j]   psi_p2, for tracklets that share a frame
      - coupling * sum_ij O_ij [y_i != y_j]        psi_p3, Eq. 7

V is positive where two tracks are likelier to be one person than two, and negative elsewhere. So the best
labelling uses as many labels as there are people, and leaves the rest empty.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit

from chmrf_pgm.factors.gaussian import Gaussian
from chmrf_pgm.factors.potts import Potts
from chmrf_pgm.factors.unary import Unary
from chmrf_pgm.graph.factor_graph import FactorGraph
from chmrf_pgm.graph.params import Formula, Param
from chmrf_pgm.models.joint.appearance import group_means
from chmrf_pgm.models.joint.evidence import (
    LINK_UNIT,
    Evidence,
    Linking,
    among,
    link_ties,
    weighed,
    worth_offering,
)
from chmrf_pgm.models.links import Candidates, add_coupling, add_links, best_links
from chmrf_pgm.models.review.hints import CERTAINTY, Knowledge
from chmrf_pgm.support.ragged import grouped, owners, starts_of

# Large but finite, since a mirror or a poster shows one person twice.
OVERLAP = 1e3
# Without features labels are arbitrary, and must never outweigh a link.
BLIND_OVERLAP = 1e-4
# The log odds that count as clear: a hundred to one.
CLEAR = np.log(100.0)
LARGEST_GAMMA = 4.0


class Ties(NamedTuple):
    """What pairs gain by having one label. Total score over total unit is their mean log odds."""

    pairs: np.ndarray
    score: np.ndarray
    unit: np.ndarray


@dataclass(frozen=True, eq=False)
class Model:
    """The evidence of one video, with the weights and the hints that it is judged by.

    ``evidence`` is ``None`` without features.
    """

    linking: Linking
    evidence: Evidence | None
    weights: Mapping[str, float]
    knowledge: Knowledge

    def graph(
        self, labels: np.ndarray, states: int, *, level: float, extras: int, cost: np.ndarray, gaussians: bool
    ) -> FactorGraph:
        """The graph, with its Gaussians fitted to ``labels``.

        Args:
            labels: First labels.
            states: The number of labels.
            level: The log odds that V counts from. It is 0 unless a given number of people says otherwise.
            extras: How many of the labels, the last ones, stand for nobody.
            cost: What each tracklet pays for one of those.
            gaussians: Whether each label is one person, and so can have a mean.
        """
        beta, link, coupling, appearance = (
            Param(name, self.weights[name], bounds=(0.0, None))
            for name in ("beta", "link", "coupling", "appearance")
        )
        gamma = Param("gamma", self.weights["gamma"], bounds=(0.0, LARGEST_GAMMA))
        overlap = Param("overlap", OVERLAP if self.evidence else BLIND_OVERLAP, bounds=(0.0, None))
        graph = FactorGraph()
        y = graph.variables("y", len(labels), states)

        if self.evidence and gaussians:
            # One spherical covariance. A tracklet's faces are too alike to count one by one.
            means = self.fitted_means(labels, states)
            variance, shares = self.variance(labels), self.mass / means.shape[1]
            graph.add(
                Gaussian(
                    y,
                    self.points,
                    Param("means", means),
                    variance,
                    weights=appearance * shares,
                    name="appearance",
                )
            )
        add_links(graph, self.candidates, link * (self.link_odds / LINK_UNIT))  # and psi_p1
        graph.add(Potts(y, self.overlaps, -overlap, name="psi_p2 overlap"))
        if self.evidence:
            edges, pair, unit = self.edges
            v = (Formula(self.same_odds, gamma) - level)[pair] * unit
            graph.add(Potts(y, edges, beta * v, name="psi_p2 similarity"))
        add_coupling(graph, self.candidates, coupling)  # psi_p3
        if extras:
            graph.add(Unary(y, -np.outer(cost, np.arange(states) >= states - extras), name="nobody"))
        return graph

    # The links.

    @cached_property
    def _offered(self) -> np.ndarray:
        return worth_offering(self.linking, weighed(self.linking.cues, self.weights))

    @cached_property
    def candidates(self) -> Candidates:
        return self.linking.candidates.keep(self._offered)

    @cached_property
    def link_odds(self) -> np.ndarray:
        return weighed(self.linking.cues, self.weights)[self._offered]

    @cached_property
    def made(self) -> np.ndarray:
        """The links that linking alone would make."""
        return best_links(self.candidates, self.link_odds)

    # psi_p2.

    @cached_property
    def is_judged(self) -> np.ndarray:
        """The tracklets that bear on others' labels: not one without features, or one said to be no face."""
        judged = self.evidence.tracks >= 0 if self.evidence else np.ones(self.candidates.size, bool)
        judged[self.knowledge.nobody] = False
        return judged

    @cached_property
    def overlaps(self) -> np.ndarray:
        pairs = self.linking.tracklets.overlaps
        return pairs[self.is_judged[pairs].all(axis=1)]

    def same_odds(self, gamma: Any) -> Any:
        """For each pair of tracks, the log odds that they show one person."""
        return weighed(self.same_cues(gamma), self.weights)

    def same_cues(self, gamma: Any) -> dict[str, Any]:
        """The evidence, with the likeness and the constraints propagated (section 5.2).

        A matrix W becomes P W P', where P is I + gamma A with rows that sum to 1. So a profile borrows from
        the faces that it resembles, and if two tracks share a frame, then their lookalikes differ too.
        """
        assert self.evidence
        row_sums, (first, second) = 1 + gamma * self.evidence.affinity.sum(axis=1), self.evidence.pairs.T
        likeness, constraints = (
            (direct + gamma * one_step + gamma**2 * two_steps) / (row_sums[first] * row_sums[second])
            for direct, one_step, two_steps in (self.evidence.likeness_paths, self._constraint_paths)
        )
        return {**self.evidence.cues, "same_likeness": likeness, "same_constraints": constraints}

    @cached_property
    def _constraint_paths(self) -> np.ndarray:
        """Wc, A Wc + Wc A' and A Wc A' at each pair. Wc is 1 for a must-link, and -1 for a cannot-link."""
        assert self.evidence
        tracks, pairs, affinity = self.evidence.tracks, self.evidence.pairs, self.evidence.affinity
        if not len(pairs):
            return np.empty((3, 0))
        must = among(tracks, self.knowledge.same)
        cannot = among(tracks, np.concatenate([self.overlaps, self.knowledge.different]))
        signs = np.repeat([1.0, -1.0], [len(must), len(cannot)])
        known = csr_array((signs, np.concatenate([must, cannot]).T), affinity.shape)
        known = known + known.T
        spread = affinity @ known
        return np.array([paths[*pairs.T] for paths in (known, spread + spread.T, spread @ affinity.T)])

    @cached_property
    def person_mass(self) -> np.ndarray:
        """For each track, the expected mass of its whole person."""
        assert self.evidence
        mass, pairs = self.evidence.mass, self.evidence.pairs
        alike = expit(self.same_odds(self.weights["gamma"])) * self.evidence.stands_for
        return mass + np.bincount(pairs.ravel(), (alike[:, None] * mass[pairs[:, ::-1]]).ravel(), len(mass))

    @cached_property
    def pair_units(self) -> np.ndarray:
        """V over its log odds. A track's ties to a whole person add up to its own mass, lead or not."""
        assert self.evidence
        pairs = self.evidence.pairs
        masses = self.evidence.mass[pairs].prod(axis=1)
        return self.evidence.stands_for * masses / self.person_mass[pairs].max(axis=1, initial=0)

    @cached_property
    def edges(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Edges that touch all the tracklets of each pair of tracks, with each one's pair and unit."""
        assert self.evidence
        tracks, pairs, seen = self.evidence.tracks, self.evidence.pairs, np.flatnonzero(self.is_judged)
        seen = seen[np.argsort(self.linking.tracklets.first_frame[seen], kind="stable")]
        starts, members = grouped(tracks[seen], seen, len(self.evidence.mass))
        sizes = np.diff(starts)[pairs]
        firsts = starts_of(sizes.max(axis=1, initial=0) * sizes.all(axis=1))
        pair = owners(firsts)
        turn = np.arange(len(pair)) - firsts[pair]
        edges = members[starts[pairs[pair]] + turn[:, None] % sizes[pair]]
        share = self.mass[edges].prod(axis=1)
        return edges, pair, self.pair_units[pair] * share / np.bincount(pair, share)[pair]

    def ties(self) -> Ties:
        """The graph's pairwise terms between tracklets, with the best links made, in units of beta."""
        beta = max(self.weights["beta"], 1e-6)
        joined = self.made & ~np.isin(self.candidates.pairs, self.knowledge.nobody).any(axis=1)
        pairs = [self.candidates.pairs[joined], self.overlaps, self.knowledge.pairs]
        scores = [
            link_ties(self.link_odds[joined], self.weights) / beta,
            np.full(len(self.overlaps), -OVERLAP / beta),
            np.sign(self.knowledge.scores) * CERTAINTY / min(beta, 1.0),
        ]
        units = [np.full(sum(map(len, pairs)), 1e-3)]
        if self.evidence:
            edges, pair, unit = self.edges
            pairs, units = [*pairs, edges], [*units, unit]
            scores.append(self.same_odds(self.weights["gamma"])[pair] * unit)
        return Ties(*map(np.concatenate, (pairs, scores, units)))

    # The Gaussians.

    @cached_property
    def mass(self) -> np.ndarray:
        """Each tracklet's share of its track's mass."""
        lengths = self.linking.tracklets.lengths
        if not self.evidence:
            return np.log2(1.0 + lengths)
        track = self.evidence.tracks + 1
        return np.append(0.0, self.evidence.mass)[track] * lengths / np.bincount(track, lengths)[track]

    @cached_property
    def points(self) -> np.ndarray:
        """Each tracklet is where its track is."""
        assert self.evidence
        return self.evidence.looks.means[self.evidence.tracks]

    def fitted_means(self, labels: np.ndarray, states: int) -> np.ndarray:
        """The M step, Eq. 18. An unused label sits at the origin, which is the video's mean face."""
        return group_means(self.points, labels, self.mass, states)

    def variance(self, labels: np.ndarray) -> float:
        """Eq. 19, for one dimension, as if one more track lay at the usual distance from its mean."""
        assert self.evidence
        squared = ((self.points - self.fitted_means(labels, 0)[labels]) ** 2).sum(axis=1)
        prior, usual = self.mass.max(), max(1 - self.evidence.looks.scale.level, 1e-3)
        return float((self.mass @ squared + prior * usual) / (self.mass.sum() + prior)) / self.points.shape[1]
