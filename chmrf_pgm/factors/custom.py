"""The base class for users' own factors."""

import inspect
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from chmrf_pgm.factors.tabulation import ScalarFunction
from chmrf_pgm.factors.weights import warn_if_probabilities, warn_if_truth_values
from chmrf_pgm.graph.factor_group import FactorGroup
from chmrf_pgm.graph.params import Values, evaluate
from chmrf_pgm.graph.terms import CallTerms, TableTerms, Terms
from chmrf_pgm.graph.variables import Variables, aligned_scopes, as_selections
from chmrf_pgm.support.errors import InputError

WIDEST_TABLE = 2**20
MOST_ENTRIES = 2**24  # over all of a group's tables


class Factor(FactorGroup):
    """Subclass this and define `score` to make a kind of factor of your own.

    The factor is tabulated once, and then runs as fast as a built-in `Table`. One with more than 2^20 joint
    states is called as a function instead, which only the single-site engines can do, unless it defines
    `parts`.

    Args:
        *scope: The variables. Selections of one length make a group.
        data: An array with one row for each member of the group. `score` gets its row as ``data``.
        **settings: Passed on to `score`, with each `Param` replaced by its value.

    Example:
        ```python
        class AllDifferent(pgm.Factor):
            def score(self, *states):
                return 0.0 if len(set(states)) == len(states) else -math.inf

        graph.add(AllDifferent(x[0], x[1], x[2]))
        ```
    """

    def __init__(self, *scope: Variables, data: Any = None, **settings: Any) -> None:
        name = self._title()
        selections = as_selections(name, scope)
        self._ids, self._states = aligned_scopes(name, selections)
        self.data = None if data is None else np.array(data)
        self.settings = settings
        if self.data is not None and self.data.shape[:1] != (len(self._ids),):
            raise InputError(
                f"'{name}' has {len(self._ids)} members, so data needs that many rows, but has shape "
                f"{self.data.shape}. Pass what all members share under another keyword."
            )
        super().__init__(name, selections, len(self._ids), *settings.values())
        self._check_signature()

    def score(self, *states: Any, **settings: Any) -> Any:
        """The log score of these states, in plain Python or ``jax.numpy``. ``-inf`` forbids."""
        raise InputError(f"'{self.name}' needs a method score(self, *states) that returns a log score.")

    def parts(self) -> Iterable[FactorGroup] | None:
        """Optionally, built-in factors whose scores add up to this one's, for engines to use in its place.

        They may use ``self.scope``, ``self.data`` and ``self.settings``. `check_factor` holds them against
        `score`.
        """
        return None

    def _title(self) -> str:
        return type(self).__name__

    def _check_signature(self) -> None:
        signature = inspect.signature(self.score)
        keywords = {**self.settings, **({} if self.data is None else {"data": None})}
        try:
            signature.bind(*self.scope, **keywords)
        except TypeError as error:
            raise InputError(
                f"'{self.name}' takes {signature}, but was given {len(self.scope)} variable(s) and "
                f"the keywords {list(keywords)}: {error}. Pass one selection for each state, as in "
                "f(x[0], x[1]) or f(*x), and each setting by keyword."
            ) from None

    def _function(self, values: Values) -> ScalarFunction:
        settings = {key: evaluate(setting, values) for key, setting in self.settings.items()}
        return ScalarFunction(self.name, self.score, self.data, settings)

    def _defining_terms(self, values: Values) -> Terms:
        return CallTerms(self.name, self._ids, np.empty(0), self._function(values))

    def _lower(self, values: Values) -> list[Terms]:
        if (parts := self.parts()) is not None:
            return [terms for part in parts for terms in self._adopt(part)._lower(values)]
        if not len(self):
            return []
        size = math.prod(self._states.max(axis=0).tolist())
        if size > WIDEST_TABLE or (self.data is not None and size * len(self) > MOST_ENTRIES):
            return [self._defining_terms(values)]
        tables = self._function(values).tabulate(self._states, concrete=self._function({}))
        # A zero is left out, since a score such as 0.5 * (a == b) also sums to 1.
        if not self._params and (tables > 0).all():
            warn_if_probabilities(self.name, tables)
        if not self._params and np.isin(tables, (0, 1)).all():
            warn_if_truth_values(self.name, self._function(values).raw(0, [0] * self._ids.shape[1]))
        return [TableTerms(self.name, self._ids, tables)]

    def _adopt(self, part: FactorGroup) -> FactorGroup:
        blocks = {selection.block for selection in self.scope}
        if not isinstance(part, FactorGroup) or any(
            selection.block not in blocks for selection in part.scope
        ):
            raise InputError(f"'{self.name}': parts() must return factors on the variables in self.scope.")
        self._params += [param for param in part._params if param.name not in {p.name for p in self._params}]
        return part
