"""Factors on one variable each."""

from typing import Any

from chmrf_pgm.factors.table import Table
from chmrf_pgm.graph.variables import Variables


class Unary(Table):
    """A log score for each state of each variable.

    Args:
        variables: A block or a selection.
        scores: Of shape (variables, states), or (states,) for all alike.
        name: What to call it in printouts and errors.
    """

    def __init__(self, variables: Variables, scores: Any, *, name: str | None = None) -> None:
        super().__init__([variables], scores, name=name)
