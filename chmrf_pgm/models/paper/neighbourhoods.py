"""The four neighbourhood systems W over the sampled faces (section 5)."""

from typing import Any, NamedTuple

import numpy as np

from chmrf_pgm.models.paper import propagation
from chmrf_pgm.models.paper.options import PaperOptions
from chmrf_pgm.models.paper.propagation import Spectrum


class Knobs(NamedTuple):
    """What is tuned: the faces' labels are tied by beta W(gamma, epsilon)."""

    beta: Any
    gamma: Any
    epsilon: Any


class Ingredients(NamedTuple):
    """What W is made of. Each is ``None`` where the neighbourhood has no use for it.

    Attributes:
        smoothness: W_s.
        constraints: W_c, turned into the Laplacian's eigenbasis if there is a ``spectrum``.
    """

    smoothness: np.ndarray | None
    spectrum: Spectrum | None
    constraints: np.ndarray | None = None


def ingredients_of_looks(features: np.ndarray, kind: str) -> Ingredients:
    """The part that no link changes, and that is so worked out once."""
    if kind == "c":
        return Ingredients(None, None)
    smooth = propagation.smoothness(propagation.affinity(features))
    return Ingredients(
        None if kind == "pc" else smooth, None if kind == "s" else propagation.laplacian_spectrum(smooth)
    )


def initial_constraints(owner: np.ndarray, overlaps: np.ndarray, tracks: np.ndarray) -> np.ndarray:
    """W_c (section 5.1): +1 for two faces of one track, and -1 for faces of tracklets that share a frame.

    Args:
        owner: Each face's tracklet.
        overlaps: The pairs of tracklets that share a frame.
        tracks: Each tracklet's track. Without links, each is its own.
    """
    between_tracklets = (tracks[:, None] == tracks).astype(float)
    between_tracklets[tuple(overlaps.T)] = between_tracklets[tuple(overlaps.T[::-1])] = -1.0
    constraints = between_tracklets[np.ix_(owner, owner)]
    np.fill_diagonal(constraints, 0.0)
    return constraints


def with_constraints(looks: Ingredients, constraints: np.ndarray) -> Ingredients:
    if looks.spectrum is not None:
        return looks._replace(constraints=looks.spectrum.vectors.T @ constraints @ looks.spectrum.vectors)
    return looks._replace(constraints=constraints if looks.smoothness is None else None)


def multiplier_of(parts: Ingredients, gamma: float, options: PaperOptions) -> float | None:
    """The nu of the printed form, and ``None`` for the anchored one."""
    if options.propagation == "anchored" or parts.spectrum is None or parts.constraints is None:
        return None
    return propagation.multiplier(parts.spectrum, parts.constraints, gamma)


def neighbourhood(parts: Ingredients, knobs: Knobs, nu: float | None) -> Any:
    """W, in NumPy, or in JAX while that is differentiating by the knobs."""
    if parts.constraints is None:
        return parts.smoothness
    if parts.spectrum is None:
        return parts.constraints
    if nu is None:
        spread = propagation.normalised(propagation.anchored(parts.spectrum, parts.constraints, knobs.gamma))
    else:
        spread = propagation.printed(parts.spectrum, parts.constraints, knobs.gamma, nu)
        spread = spread * (1.0 - np.eye(len(spread)))
    return spread if parts.smoothness is None else spread + knobs.epsilon * parts.smoothness
