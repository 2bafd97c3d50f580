"""Factors written as plain functions."""

import functools
from collections.abc import Callable
from typing import Any

from chmrf_pgm.factors.custom import Factor
from chmrf_pgm.graph.variables import Variables


class Function(Factor):
    def __init__(self, function: Callable[..., Any], /, *scope: Variables, **settings: Any) -> None:
        self.score = function  # type: ignore[method-assign]
        super().__init__(*scope, **settings)

    def _title(self) -> str:
        return getattr(self.score, "__name__", "function")


def factor(function: Callable[..., Any]) -> Callable[..., Factor]:
    """Turn a function of states, which returns a log score, into a kind of factor.

    The function gets one whole number for each variable, and may use ``if`` or ``jax.numpy``. Call the result
    on variables to make a factor; selections of one length make a group. Keywords are passed on, with each
    `Param` replaced by its value, and ``data=`` by the member's own row.

    Example:
        ```python
        @pgm.factor
        def ordered(a, b, c, *, strength):
            return strength if a <= b <= c else 0.0

        graph.add(ordered(x[0], x[1], x[2], strength=pgm.Param("strength", 1.0)))
        ```
    """

    @functools.wraps(function)
    def on_variables(*scope: Variables, **settings: Any) -> Factor:
        return Function(function, *scope, **settings)

    return on_variables
