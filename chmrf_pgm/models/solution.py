"""What either method of the CHMRF hands back."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from chmrf_pgm.graph.factor_graph import FactorGraph
from chmrf_pgm.models.links import Candidates


@dataclass(frozen=True, eq=False)
class Solution:
    """The graph that was solved, and its answer.

    Attributes:
        assignment: States for every block. ``"y"`` and ``"link"`` have one for each tracklet.
        candidates: What the states of ``"link"`` mean.
        diagnostics: Plain numbers, text and lists, for ``result.json``.
        people: Each tracklet's person, or -1 for nobody, where that is not simply its state of ``"y"``.
        names: The people that a gallery has named.
        temperature: How noisy the graph's evidence is, for probabilities.
        misfit: How much less each tracklet looks like the rest of its person than is usual, in cosines.
    """

    graph: FactorGraph
    assignment: dict[str, np.ndarray]
    candidates: Candidates
    diagnostics: dict[str, Any] = field(default_factory=dict)
    people: np.ndarray | None = None
    names: dict[int, str] = field(default_factory=dict)
    temperature: float = 0.5
    misfit: np.ndarray | float = 0.0
