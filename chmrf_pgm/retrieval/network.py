"""The hashing network: convolutions for images, one hidden layer, and a linear unit for each bit.

Saved models hold the weights by these names. A change to the layers needs a new format version.
"""

import jax
import jax.numpy as jnp
import numpy as np

from chmrf_pgm.retrieval.samples import SIDE

CHANNELS = (48, 64, 128)
HIDDEN_UNITS = 256

# Weights, or batch-norm statistics, by names such as "conv1.matrix".
Arrays = dict[str, jax.Array | np.ndarray]


def hidden_shapes(takes_images: bool, width: int) -> dict[str, tuple[int, int]]:
    """(inputs, outputs) of each hidden layer. A convolution's inputs are one patch, flattened."""
    if not takes_images:
        return {"dense": (width, HIDDEN_UNITS)}
    first, second, third = CHANNELS
    final_side = SIDE // 16  # halved by the first stride, and by three poolings
    return {
        "conv1": (4 * 4 * width, first),
        "conv2": (3 * 3 * first, second),
        "conv3": (3 * 3 * second, third),
        "dense": (final_side**2 * third, HIDDEN_UNITS),
    }


def new_layer(name: str, inputs: int, outputs: int, rng: np.random.Generator) -> Arrays:
    matrix = rng.normal(scale=inputs**-0.5, size=(inputs, outputs))
    return {f"{name}.matrix": matrix.astype(np.float32), f"{name}.bias": np.zeros(outputs, np.float32)}


def new_network(takes_images: bool, width: int, bits: int, rng: np.random.Generator) -> tuple[Arrays, Arrays]:
    """Random weights, and the running mean and variance of each hidden layer."""
    weights, statistics = new_layer("code", HIDDEN_UNITS, bits, rng), Arrays()
    for name, (inputs, outputs) in hidden_shapes(takes_images, width).items():
        weights |= new_layer(name, inputs, outputs, rng)
        statistics[f"{name}.mean"] = np.zeros(outputs, np.float32)
        statistics[f"{name}.variance"] = np.ones(outputs, np.float32)
    return weights, statistics


def linear(weights: Arrays, name: str, x: jax.Array | np.ndarray) -> jax.Array:
    return jnp.matmul(x, weights[f"{name}.matrix"]) + weights[f"{name}.bias"]


def forward(weights: Arrays, x: jax.Array, statistics: Arrays | None = None) -> tuple[jax.Array, Arrays]:
    """The relaxed codes of a batch, and the statistics used: those given, or else the batch's own."""
    used = dict(statistics or {})

    def activate(name: str, x: jax.Array) -> jax.Array:
        """Batch normalisation, then ReLU."""
        rows = x.reshape(-1, x.shape[-1])
        if statistics is None:
            used[f"{name}.mean"], used[f"{name}.variance"] = rows.mean(axis=0), rows.var(axis=0)
        normal = (rows - used[f"{name}.mean"]) * jax.lax.rsqrt(used[f"{name}.variance"] + 1e-5)
        return jax.nn.relu(normal + weights[f"{name}.bias"]).reshape(x.shape)

    if x.ndim == 4:
        for name, size, stride in [("conv1", 4, 2), ("conv2", 3, 1), ("conv3", 3, 1)]:
            kernel = jnp.reshape(weights[f"{name}.matrix"], (size, size, x.shape[-1], -1))
            x = jax.lax.conv_general_dilated(
                x, kernel, (stride, stride), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
            )
            x = activate(name, _max_pool(x))  # pooling first leaves a quarter as much to normalise
        x = x.reshape(len(x), -1)
    hidden = activate("dense", x @ weights["dense.matrix"])
    return linear(weights, "code", hidden), used


def _max_pool(x: jax.Array) -> jax.Array:
    """The largest of each 2 x 2 block. With `reduce_window`, a training step takes twice as long on a CPU."""
    count, height, width, channels = x.shape
    return x.reshape(count, height // 2, 2, width // 2, 2, channels).max(axis=(2, 4))


@jax.jit
def relaxed_codes(weights: Arrays, x: jax.Array, statistics: Arrays) -> jax.Array:
    """The outputs of a trained network. Their signs are the bits."""
    return forward(weights, x, statistics)[0]
