"""The part of DCRL that needs derivatives: log-covariances of a network's outputs, and the two losses."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from chmrf_pgm.sets.neighbours import neighbour_graph
from chmrf_pgm.sets.network import LEAST_TRACE, Network
from chmrf_pgm.sets.stacks import squared_distances
from chmrf_pgm.support.errors import InputError
from chmrf_pgm.support.progress import progress_bar

CHUNK = 16
LIKE_NEIGHBOURS = 20
UNLIKE_NEIGHBOURS = 5
_ADAM = optax.scale_by_adam()


class Batch(NamedTuple):
    """Sets of differing sizes as equal chunks, so that padding costs at most one chunk a set."""

    images: Any  # (chunks, CHUNK, features)
    real: Any  # (chunks, CHUNK, 1): 0 for padding
    owner: Any  # (chunks,): the set that each chunk is from
    sizes: Any  # (sets,)

    @classmethod
    def of(cls, sets: list[np.ndarray]) -> "Batch":
        def chunks(rows: np.ndarray) -> np.ndarray:
            return np.pad(rows, ((0, -len(rows) % CHUNK), (0, 0))).reshape(-1, CHUNK, rows.shape[1])

        sizes = np.array([len(images) for images in sets])
        return cls(
            np.concatenate([chunks(images) for images in sets]),
            np.concatenate([chunks(np.ones((size, 1))) for size in sizes]),
            np.repeat(np.arange(len(sets)), -(-sizes // CHUNK)),
            sizes,
        )


@jax.custom_jvp
def matrix_log(matrices: jax.Array) -> jax.Array:
    """The logarithm of SPD matrices.

    It has its own derivative because that of ``eigh`` divides by gaps between eigenvalues, and those are zero
    whenever a set has fewer images than the network has outputs.
    """
    values, vectors = jnp.linalg.eigh(matrices)
    return (vectors * jnp.log(values)[..., None, :]) @ vectors.mT


@matrix_log.defjvp
def _matrix_log_derivative(
    primals: tuple[jax.Array], tangents: tuple[jax.Array]
) -> tuple[jax.Array, jax.Array]:
    """U (F ∘ Uᵀ dC U) Uᵀ, with F_ij = (log λ_i - log λ_j) / (λ_i - λ_j), which tends to 2 / (λ_i + λ_j)."""
    values, U = jnp.linalg.eigh(primals[0])
    row, column = values[..., :, None], values[..., None, :]
    tied = jnp.abs(row - column) < 1e-3 * (row + column)
    F = jnp.where(tied, 2 / (row + column), jnp.log(row / column) / jnp.where(tied, 1, row - column))
    change = (tangents[0] + tangents[0].mT) / 2
    return (U * jnp.log(column)) @ U.mT, U @ (F * (U.mT @ change @ U)) @ U.mT


def log_covariances(network: Network, batch: Batch, ridge: float) -> jax.Array:
    """v = vec(log C) for each set, where C is the covariance of the network's outputs."""
    by_set = partial(jax.ops.segment_sum, segment_ids=batch.owner, num_segments=len(batch.sizes))
    outputs = network(batch.images, jnp.tanh) * batch.real
    means = by_set(outputs.sum(axis=1)) / batch.sizes[:, None]
    spread = (outputs - means[batch.owner, None]) * batch.real
    covariances = by_set(spread.mT @ spread) / jnp.maximum(batch.sizes - 1, 1)[:, None, None]
    floors = ridge * (jnp.trace(covariances, axis1=1, axis2=2) + LEAST_TRACE)
    logs = matrix_log(covariances + floors[:, None, None] * jnp.eye(outputs.shape[-1]))
    return logs.reshape(len(logs), -1)


def softmax_loss(vectors: jax.Array, head: jax.Array, indicators: jax.Array) -> jax.Array:
    """J = -(1/n) Σ_i log P(y_i | v_i). Centring v stands in for the bias."""
    return optax.softmax_cross_entropy((vectors - vectors.mean(axis=0)) @ head, indicators).mean()


def graph_loss(vectors: jax.Array, head: jax.Array, adjacency: jax.Array) -> jax.Array:
    """J = ¼ Σ_ij A_ij |v_i - v_j|² = ½ tr(vᵀ L v), where L is the Laplacian of A. It needs no head."""
    vectors = vectors - vectors.mean(axis=0)
    return jnp.vdot(vectors, adjacency.sum(axis=1)[:, None] * vectors - adjacency @ vectors) / 2


def signed_adjacency(vectors: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """A_ij = ±exp(-|v_i - v_j|² / σ²): plus for neighbours of one class, minus for those of two."""
    squares = squared_distances(vectors, vectors)
    like = neighbour_graph(vectors, codes, LIKE_NEIGHBOURS, like=True)
    unlike = neighbour_graph(vectors, codes, UNLIKE_NEIGHBOURS, like=False)
    return (like - unlike).toarray() * np.exp(-squares / (squares.mean() or 1.0))


@partial(jax.jit, static_argnames="loss")
def _step(
    weights: Any,
    state: Any,
    batch: Batch,
    target: jax.Array,
    rate: float,
    ridge: float,
    loss: Callable[..., Any],
) -> tuple[Any, Any, jax.Array]:
    value, gradient = jax.value_and_grad(lambda w: loss(log_covariances(w[0], batch, ridge), w[1], target))(
        weights
    )
    uphill, state = _ADAM.update(gradient, state)
    return jax.tree.map(lambda w, direction: w - rate * direction, weights, uphill), state, value


def train(
    network: Network,
    sets: list[np.ndarray],
    codes: np.ndarray,
    loss: str,
    steps: int,
    rate: float,
    ridge: float,
) -> tuple[Network, np.ndarray]:
    """Full-batch Adam. Gives the trained network, and the loss at the start and after each step."""
    indicators = np.eye(codes.max() + 1)[codes]
    # The graph is frozen at the start. If it followed the network, weights would fade as pairs move apart.
    target = indicators if loss == "softmax" else signed_adjacency(network.describe(sets, ridge), codes)
    head = np.zeros((len(network.output.offset) ** 2, indicators.shape[1]))
    weights, batch, goal = jax.device_put(((network, head), Batch.of(sets), target))
    state, history = jax.jit(_ADAM.init)(weights), []
    function = softmax_loss if loss == "softmax" else graph_loss
    with progress_bar("Training DCRL", steps) as report:
        for done in range(steps + 1):
            network = weights[0]
            weights, state, value = _step(weights, state, batch, goal, rate, ridge, function)
            if not np.isfinite(value):
                raise InputError(f"DCRL diverged at step {done}. Lower learning_rate, or raise ridge.")
            history.append(float(value))
            report(done)
    return jax.tree.map(lambda array: np.asarray(array, dtype=float), network), np.array(history)
