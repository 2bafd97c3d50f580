"""Gradients of users' code, by the fastest route that the code allows."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from chmrf_pgm.graph.params import Values
from chmrf_pgm.support.errors import InputError

MOST_DIFFERENCES = 256
STEP = 1e-6

Differentiated = Callable[..., tuple[np.ndarray, dict[str, np.ndarray]]]


def differentiated(function: Callable[..., Any]) -> Differentiated:
    """The value and gradient of ``function(values, ...)``, in float64.

    JAX compiles it, unless it looks at a parameter's value, as ``if`` does; then JAX follows it step by step.
    Code that JAX cannot follow at all, such as ``math.log(p)``, gets finite differences.
    """
    by_jax = jax.value_and_grad(function)

    def with_constants_known(*arguments: Any) -> Any:
        with jax.ensure_compile_time_eval():
            return by_jax(*arguments)

    routes: list[Callable[..., Any]] = [jax.jit(with_constants_known), by_jax]

    def run(values: Values, *arguments: Any) -> Any:
        with jax.enable_x64(True):
            while routes:
                try:
                    return jax.tree.map(np.asarray, routes[0](values, *arguments))
                except (InputError, TypeError):  # JAX's complaints about tracers are TypeErrors
                    del routes[0]
            return _by_differences(lambda at: float(function(at, *arguments)), values)

    return run


def _by_differences(
    function: Callable[[Values], float], values: Values
) -> tuple[float, dict[str, np.ndarray]]:
    if sum(map(np.size, values.values())) > MOST_DIFFERENCES:
        raise InputError(
            f"JAX cannot differentiate a factor, formula or prior, and finite differences take at most "
            f"{MOST_DIFFERENCES} numbers. Wherever a parameter is used, write jax.numpy in place of math, "
            "NumPy and float()."
        )
    gradient = {name: np.zeros(np.shape(value)) for name, value in values.items()}
    for name, value in values.items():
        for entry in np.ndindex(np.shape(value)):
            step = np.zeros(np.shape(value))
            step[entry] = STEP * max(abs(value[entry]), 1e-2)
            up, down = (function({**values, name: value + sign * step}) for sign in (1, -1))
            gradient[name][entry] = (up - down) / (2 * step[entry])
    return function(values), gradient
