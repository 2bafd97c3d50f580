"""Optima that the data did not set: those on a bound, and those that are infinitely far away."""

import numpy as np

from chmrf_pgm.learning.posterior import Objective, Posterior
from chmrf_pgm.support.errors import InputError

FAR = 3.0  # in a point's units, so weights of about this size
ENTRIES_TRIED = 3
ROUNDING = 1e-9


def follow_runaways(
    posterior: Posterior, objective: Objective, point: np.ndarray
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Find the parameters that would do no worse further out, as when every sample obeys a soft constraint.

    An optimiser stops on such a slope once it is too flat to climb. A bound ahead is then the optimum.

    Returns:
        The point with those bounds reached, and the names of the parameters that have no bound ahead.
    """

    def value_at(trial: np.ndarray) -> float:
        try:
            return posterior.evaluate(objective, trial)[0]
        except InputError:
            return -np.inf

    is_far = (np.abs(point) > FAR) & (posterior.lowest < point) & (point < posterior.highest)
    if not is_far.any():
        return point, ()
    ahead = np.where(point > 0, posterior.highest, posterior.lowest)
    summit, endless = value_at(point), np.zeros(len(point), bool)
    rounding = ROUNDING * max(1.0, abs(summit))

    # Entries may run away alone, or only together.
    groups = [
        span.start + entry[None]
        for span in posterior.spans.values()
        for entry in np.argsort(-np.abs(point[span]) * is_far[span])[:ENTRIES_TRIED]
    ]
    for entries in [*groups, np.flatnonzero(is_far)]:
        if not is_far[entries].all() or endless[entries].any():
            continue
        further, back = point.copy(), point.copy()
        further[entries] = np.where(np.isfinite(ahead), ahead, 2 * point)[entries]
        back[entries] = np.clip(0.0, posterior.lowest, posterior.highest)[entries]
        if value_at(further) >= summit - rounding > value_at(back):
            endless[entries] = np.isinf(ahead[entries])
            point = np.where(np.isfinite(ahead), further, point)
    return point, tuple(name for name, span in posterior.spans.items() if endless[span].any())


def on_bounds(posterior: Posterior, point: np.ndarray, within: float) -> tuple[str, ...]:
    is_on = (point <= posterior.lowest + within) | (point >= posterior.highest - within)
    return tuple(name for name, span in posterior.spans.items() if is_on[span].any())
