"""The factor graph of the paper's method, on the blocks "y", "link" and "face"."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from chmrf_pgm.factors.gaussian import Gaussian
from chmrf_pgm.factors.potts import Potts
from chmrf_pgm.graph.factor_graph import FactorGraph
from chmrf_pgm.graph.factor_group import FactorGroup
from chmrf_pgm.graph.params import Param, Values
from chmrf_pgm.graph.terms import PottsTerms, Terms
from chmrf_pgm.graph.variables import Variables, aligned_scopes
from chmrf_pgm.models.links import Candidates, add_coupling, add_links
from chmrf_pgm.models.paper.gaussians import Gaussians

# Weak beside a Gaussian's scores, so that faces decide their tracklet's label and hardly feel it.
VOTE = 0.5


class Vote(FactorGroup):
    """Algorithm 3, line 3, as a Potts factor: a tracklet's best label is that of most of its faces."""

    def __init__(self, faces: Variables, tracklets: Variables) -> None:
        self._ids = aligned_scopes("vote", [faces, tracklets])[0]
        super().__init__("vote", [faces, tracklets], len(self._ids))

    def _lower(self, values: Values) -> list[Terms]:
        return [PottsTerms(self.name, self._ids, np.full(len(self), VOTE))]


@dataclass(frozen=True, eq=False)
class Model:
    """What stays the same through a fit, and the graphs that are built from it.

    Attributes:
        features: Of each sampled face.
        owner: Each sampled face's tracklet.
        gains: Each candidate link's score over ending the track.
        extend: Adds the user's own factors.
    """

    people: int
    features: np.ndarray
    owner: np.ndarray
    candidates: Candidates
    gains: np.ndarray
    extend: Callable[[FactorGraph], None]

    def linking_graph(self) -> FactorGraph:
        """The links alone, for Algorithm 1's first line."""
        graph = self._blocks_and_links()
        self.extend(graph)
        return graph

    def graph(
        self, gaussians: Gaussians, beta: float, neighbourhood: np.ndarray, coupling: float = 0.0
    ) -> FactorGraph:
        """The whole model (Eq. 1, with Eq. 10 to 12 for the labels).

        ``coupling`` is Eq. 21's beta lambda_2 / lambda_1. The clustering step leaves it out, since the links
        are already in its ``neighbourhood``.
        """
        graph = self._blocks_and_links()
        face, edges = graph["face"], np.nonzero(np.triu(neighbourhood, 1))
        means, covariances = (Param(name, value) for name, value in gaussians._asdict().items())
        graph.add(
            Gaussian(face, self.features, means, covariances, name="appearance"),
            Potts(face, np.column_stack(edges), Param("beta", beta) * neighbourhood[edges], name="psi_p2"),
            Vote(face, graph["y"][self.owner]),
        )
        if coupling:
            add_coupling(graph, self.candidates, Param("coupling", coupling))
        self.extend(graph)
        return graph

    def _blocks_and_links(self) -> FactorGraph:
        graph = FactorGraph()
        graph.variables("y", self.candidates.size, self.people)
        add_links(graph, self.candidates, self.gains)
        graph.variables("face", len(self.owner), self.people)
        return graph
