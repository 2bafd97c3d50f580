"""Motion smoothness (Eq. 24): how well each of two tracklets predicts the nearer end of the other."""

from typing import NamedTuple

import numpy as np

from chmrf_pgm.tracks.tracklets import Tracklets

# A curve through a whole tracklet misses by many box sizes; a line through its nearest frames does not.
FITTED_FACES = 10
COMPARED_FACES = 3


class End(NamedTuple):
    """The faces at one end of every tracklet, outermost first, and the straight line through them.

    A point is a box's centre, width and height. Tracklets shorter than the window are padded, and ``exists``
    marks the real faces.
    """

    frame: np.ndarray
    point: np.ndarray
    exists: np.ndarray
    mean_frame: np.ndarray
    mean_point: np.ndarray
    velocity: np.ndarray


def tracklet_ends(tracklets: Tracklets) -> tuple[End, End]:
    """The beginnings and the endings."""
    step = np.arange(FITTED_FACES)
    exists = step < tracklets.lengths[:, None]
    first, last = tracklets.starts[:-1, None], tracklets.starts[1:, None] - 1
    return _fit_line(tracklets, first + step * exists, exists), _fit_line(
        tracklets, last - step * exists, exists
    )


def motion_error(beginning: End, ending: End, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Eq. 24 for each pair, as a mean error in box sizes, so that the picture's scale does not matter."""
    forward, backward = _miss(ending, source, beginning, target), _miss(beginning, target, ending, source)
    sizes = np.sqrt([ending.point[source, 0, 2:].prod(axis=1), beginning.point[target, 0, 2:].prod(axis=1)])
    return (forward + backward) / sizes.sum(axis=0)


def _fit_line(tracklets: Tracklets, places: np.ndarray, exists: np.ndarray) -> End:
    rows = tracklets.order[places]
    frame, point = tracklets.frame[rows].astype(float), tracklets.box[rows].astype(float)
    point[..., :2] += point[..., 2:] / 2
    share = exists / exists.sum(axis=1, keepdims=True)
    mean_frame, mean_point = (share * frame).sum(axis=1), np.einsum("tf,tfd->td", share, point)
    lag = (frame - mean_frame[:, None]) * exists
    # Least squares. One face has no lag, and so stands still.
    velocity = np.einsum("tf,tfd->td", lag, point) / np.maximum((lag**2).sum(axis=1), 1e-9)[:, None]
    return End(frame, point, exists, mean_frame, mean_point, velocity)


def _miss(line: End, fitted: np.ndarray, faces: End, seen: np.ndarray) -> np.ndarray:
    """The mean distance from the lines of ``fitted`` to the outermost faces of ``seen``."""
    nearest = (seen, slice(COMPARED_FACES))
    lag = faces.frame[nearest] - line.mean_frame[fitted, None]
    predicted = line.mean_point[fitted, None] + lag[..., None] * line.velocity[fitted, None]
    distance = np.linalg.norm(predicted - faces.point[nearest], axis=2)
    return np.average(distance, axis=1, weights=faces.exists[nearest]) if len(seen) else np.empty(0)
