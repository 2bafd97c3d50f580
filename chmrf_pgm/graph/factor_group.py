"""What the graph needs of a factor."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from chmrf_pgm.graph.params import Param, Values, double_precision, params_in
from chmrf_pgm.graph.terms import MOST_TABLE_ENTRIES, Terms
from chmrf_pgm.graph.variables import Variables
from chmrf_pgm.support.errors import InputError


class FactorGroup(ABC):
    """Factors of one kind, held together as arrays. Its members are numbered from 0."""

    def __init__(self, name: str, scope: Sequence[Variables], count: int, *weights: Any) -> None:
        self.name = name
        self.scope = tuple(scope)
        self._count = count
        self._params: list[Param] = params_in(*weights)

    def __len__(self) -> int:
        return self._count

    @abstractmethod
    def _lower(self, values: Values) -> list[Terms]:
        """Primitive terms with the same score, at these values of the parameters."""

    def _defining_terms(self, values: Values) -> Terms:
        """Terms whose members are this group's members, one for one."""
        return self._lower(values)[0]

    def table(self, member: int = 0) -> np.ndarray:
        """One member's log scores as a plain table, an axis for each of its variables.

        Parameters have their first values.
        """
        if not 0 <= member < len(self):
            raise InputError(
                f"'{self.name}' has members 0 to {len(self) - 1}, so there is no member {member}."
            )
        with double_precision():
            terms = self._defining_terms({})
            shape = [self._states_of(variable) for variable in terms.scope(member)]
            if math.prod(shape) > MOST_TABLE_ENTRIES:
                raise InputError(f"'{self.name}' joins {len(shape)} variables, too many to write as a table.")
            return terms.table(member, shape).copy()

    def _states_of(self, variable: int) -> int:
        block = next(s.block for s in self.scope if s.block.span.start <= variable < s.block.span.stop)
        return int(block.states[variable - block.first])

    def __repr__(self) -> str:
        kind = type(self).__name__
        title = kind if self.name == kind else f"{self.name} ({kind})"
        if len(self) == 1 and len(self.scope) <= 6 and all(len(selection) == 1 for selection in self.scope):
            where = f"on {', '.join(map(repr, self.scope))}"
        else:
            blocks = ", ".join(dict.fromkeys(selection.name for selection in self.scope))
            where = f"{len(self):,} factor{'s' * (len(self) != 1)} on {blocks}"
        params = ", ".join(dict.fromkeys(param.name for param in self._params))
        return f"{title}: {where}" + (f", with {params}" if params else "")

    def _repr_html_(self) -> str:
        from chmrf_pgm.viz.notebook import factor_html

        return factor_html(self)
