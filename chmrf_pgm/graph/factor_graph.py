"""The factor graph: P(x) is proportional to exp(score(x)), and the score is a sum of factors."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from chmrf_pgm.graph.assignments import FREE, find_block, flatten, variable_name
from chmrf_pgm.graph.factor_group import FactorGroup
from chmrf_pgm.graph.params import Param, Values, checked_value, describe_value, double_precision
from chmrf_pgm.graph.terms import Terms
from chmrf_pgm.graph.variables import Block, Variables
from chmrf_pgm.support.checks import check_count, whole_numbers
from chmrf_pgm.support.errors import ImpossibleError, InputError

MOST_STATES = 2**28  # over all the variables of one block
MOST_LINES = 20


class FactorGraph:
    """Named blocks of discrete variables, and the factors that score them.

    Scores are natural logs, and ``-inf`` forbids.

    Example:
        ```python
        graph = pgm.FactorGraph()
        x = graph.variables("x", 3, states=2)
        graph.add(pgm.Potts(x, edges=[[0, 1], [1, 2]], weights=0.5))
        graph.score({"x": [0, 0, 1]})  # 0.5
        ```
    """

    def __init__(self) -> None:
        self._blocks: dict[str, Block] = {}
        self._size = 0
        self._factors: list[FactorGroup] = []
        self._factor_terms: list[list[Terms]] = []
        self._params: dict[str, Param] = {}
        self._values: dict[str, Any] = {}
        self._evidence = np.empty(0, dtype=np.int64)

    def variables(self, name: str, count: int = 1, states: int | Sequence[Any] | np.ndarray = 2) -> Variables:
        """Add a block of variables, and return it.

        Args:
            name: The block's name in assignments and results.
            count: How many variables it has.
            states: How many states each has, one count for each variable, or the states' names.
        """
        if not isinstance(name, str) or name in self._blocks:
            raise InputError(
                f"Each block needs a text name of its own, and {name!r} is not one. Choose another."
            )
        check_count(f"The count of '{name}'", count, least=0)
        names = (
            tuple(states)
            if isinstance(states, Sequence) and any(isinstance(s, str) for s in states)
            else None
        )
        if names and len(set(names)) < len(names):
            raise InputError(f"'{name}' names two states alike. Give each its own name.")
        counts = whole_numbers(f"The state counts of '{name}'", len(names) if names else states)
        if counts.shape not in ((), (count,)) or (counts < 1).any():
            raise InputError(f"'{name}' needs one state count, or one for each variable, each at least 1.")
        if int(count) * int(counts.max(initial=1)) > MOST_STATES:
            raise InputError(
                f"'{name}' has {count:,} variables of up to {counts.max():,} states, and the limit for one "
                f"block is {MOST_STATES:,} states in all. Use a smaller model."
            )
        self._blocks[name] = Block(name, self._size, np.broadcast_to(counts, count), names)
        self._size += int(count)
        return self[name]

    def add(self, *factors: FactorGroup) -> None:
        """Add factors. Their scores add up, so one that is added twice counts twice."""
        for factor in factors:
            self._check_belongs(factor)
            new_params = self._new_params(factor)
            with double_precision():
                self._factor_terms.append(factor._lower(self._values))
            self._factors.append(factor)
            self._params.update(new_params)
            self._values.update({name: param.value for name, param in new_params.items()})

    def __getitem__(self, name: str) -> Variables:
        """The block of this name."""
        return Variables(find_block(self._blocks, name))

    def __contains__(self, name: object) -> bool:
        return name in self._blocks

    @property
    def blocks(self) -> dict[str, Variables]:
        """Every block, by name."""
        return {name: Variables(block) for name, block in self._blocks.items()}

    @property
    def factors(self) -> tuple[FactorGroup, ...]:
        """The factor groups, in the order they were added."""
        return tuple(self._factors)

    @property
    def params(self) -> dict[str, Any]:
        """The present value of every parameter."""
        return copy.deepcopy(self._values)

    @property
    def evidence(self) -> dict[str, dict[int, int]]:
        """What the graph is conditioned on, in the form that `condition` takes."""
        observed = self._observed()
        return {
            name: {index: state for index, state in enumerate(observed[block.span].tolist()) if state != FREE}
            for name, block in self._blocks.items()
            if (observed[block.span] != FREE).any()
        }

    def score(self, assignment: Mapping[str, Any]) -> float:
        """The sum of all factors' log scores, for states given block by block.

        Observed variables may be left out. To contradict the evidence scores ``-inf``.
        """
        flat, observed = flatten(self._blocks, assignment), self._observed()
        flat = np.where(flat == FREE, self._fixed(), flat)
        if len(missing := np.flatnonzero(flat == FREE)):
            raise InputError(f"The assignment gives {self._name_of(missing[0])} no state. Give every block.")
        if ((observed != FREE) & (observed != flat)).any():
            return -np.inf
        return float(sum(terms.member_scores(flat).sum() for terms in self._terms()))

    def condition(self, evidence: Mapping[str, Any] | None = None, /, **blocks: Any) -> "FactorGraph":
        """A new graph in which some variables are observed, as in ``condition(x={0: 2})`` or ``(y=labels)``.

        Names, indices, shapes and scores stay as they are, so its log Z is that of the evidence. In an array
        of states, -1 leaves a variable free.
        """
        flat, observed = flatten(self._blocks, {} if evidence is None else evidence), self._observed()
        for more in (flat, flatten(self._blocks, blocks)):
            if len(clash := np.flatnonzero((more != FREE) & (observed != FREE) & (more != observed))):
                raise ImpossibleError(
                    f"The evidence has probability zero: {self._name_of(clash[0])} is observed as both "
                    f"{observed[clash[0]]} and {more[clash[0]]}. Condition the original graph instead."
                )
            observed = np.where(more == FREE, observed, more)
        return self._observing(observed)

    def with_params(self, values: Mapping[str, Any] | None = None, /, **named: Any) -> "FactorGraph":
        """A new graph with other values of its parameters. Only the factors that use them are refilled."""
        changed = {**(values or {}), **named}
        graph = self._observing(self._evidence)
        for name, value in changed.items():
            if name not in self._params:
                raise InputError(f"The graph has no parameter {name!r}. It has {list(self._params)}.")
            if np.shape(value) != np.shape(self._values[name]):
                raise InputError(f"'{name}' has shape {np.shape(self._values[name])}, not {np.shape(value)}.")
            graph._values[name] = checked_value(self._params[name], value)
        graph._factor_terms = self._terms_at({name: graph._values[name] for name in changed})
        return graph

    def draw(self, **options: Any) -> Any:
        """Draw the graph, and return the matplotlib figure. `chmrf_pgm.viz.draw_graph` lists the options."""
        from chmrf_pgm.viz.drawing import draw_graph

        return draw_graph(self, **options)

    def __repr__(self) -> str:
        observed = self._observed() != FREE
        variables = [_describe_block(block, observed[block.span].sum()) for block in self._blocks.values()]
        params = [f"{name} = {describe_value(value)}" for name, value in self._values.items()]
        lines = [f"FactorGraph: {self._size:,} variables, {sum(map(len, self._factors)):,} factors"]
        for title, items in (("variables", variables), ("factors", self._factors), ("parameters", params)):
            lines += [f"  {title}"] * bool(items) + [f"    {item}" for item in items[:MOST_LINES]]
            lines += [f"    ... and {len(items) - MOST_LINES:,} more"] * (len(items) > MOST_LINES)
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        from chmrf_pgm.viz.notebook import graph_html

        return graph_html(self)

    # What follows is the package's own view of a graph: flat arrays over all variables, and primitive terms.

    def _states(self) -> np.ndarray:
        return np.concatenate([np.empty(0, np.int64), *(block.states for block in self._blocks.values())])

    def _observed(self) -> np.ndarray:
        return np.pad(self._evidence, (0, self._size - len(self._evidence)), constant_values=FREE)

    def _fixed(self) -> np.ndarray:
        """The evidence, with each variable of one state known to be in it."""
        return np.where(self._states() == 1, 0, self._observed())

    def _name_of(self, variable: int) -> str:
        return variable_name(self._blocks, variable)

    def _terms(self, values: Values | None = None) -> list[Terms]:
        """All primitive terms, ignoring the evidence. ``values`` may be ones that JAX is tracing."""
        by_factor = self._factor_terms if values is None else self._terms_at(values)
        return [terms for lowered in by_factor for terms in lowered if len(terms)]

    def _free_terms(self, values: Values | None = None) -> list[Terms]:
        """The terms with the evidence applied, so that they touch free variables alone."""
        fixed, states = self._fixed(), self._states()
        if (fixed == FREE).all():
            return self._terms(values)
        return [part for terms in self._terms(values) for part in terms.given(fixed, states) if len(part)]

    def _terms_at(self, changed: Values) -> list[list[Terms]]:
        values = {**self._values, **changed}
        with double_precision():
            return [
                factor._lower(values) if any(param.name in changed for param in factor._params) else lowered
                for factor, lowered in zip(self._factors, self._factor_terms, strict=True)
            ]

    def _observing(self, observed: np.ndarray) -> "FactorGraph":
        """A copy with this evidence in place of its own. It shares the arrays, which never change."""
        graph = FactorGraph()
        vars(graph).update({name: copy.copy(value) for name, value in vars(self).items()}, _evidence=observed)
        return graph

    def _check_belongs(self, factor: Any) -> None:
        if not isinstance(factor, FactorGroup):
            raise InputError(
                f"graph.add takes factors, but got a {type(factor).__name__}. Put scores in pgm.Unary or "
                "pgm.Table, unpack a list with *, and call a @pgm.factor on variables: f(x[0], x[1])."
            )
        if not hasattr(factor, "_params"):
            raise InputError(f"{type(factor).__name__}.__init__ must call super().__init__(*variables).")
        for selection in factor.scope:
            if self._blocks.get(selection.name) is not selection.block:
                raise InputError(
                    f"'{factor.name}' uses {selection!r}, which belongs to another graph. Take variables "
                    f'from this one, with graph.variables(...) or graph["{selection.name}"].'
                )

    def _new_params(self, factor: FactorGroup) -> dict[str, Param]:
        new: dict[str, Param] = {}
        for param in factor._params:
            known = self._params.get(param.name) or new.setdefault(param.name, param)
            if not np.array_equal(known.value, param.value) or known.bounds != param.bounds:
                raise InputError(
                    f"Two parameters are named '{param.name}', with different values or bounds. Use one "
                    "Param in both places, or give each its own name."
                )
        return new


def _describe_block(block: Block, observed: int) -> str:
    count = len(block.states)
    fewest, most = (block.states.min(), block.states.max()) if count else (0, 0)
    states = f"{most}" if fewest == most else f"{fewest} to {most}"
    names = f" ({', '.join(map(str, block.state_names[:8]))})" if block.state_names else ""
    return f"{block.name}: {count:,} with {states} states{names}" + f", {observed:,} observed" * bool(
        observed
    )
