"""The two ways to score a distance: identification (who is this?) and verification (are these the same?)."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import roc_curve

from chmrf_pgm.sets.inputs import as_rows, check_counts
from chmrf_pgm.sets.labels import Labels, as_labels, places
from chmrf_pgm.support.errors import InputError


@dataclass(frozen=True, eq=False, repr=False)
class Verification:
    """A ROC curve. A pair is accepted when its distance is at most the threshold.

    Attributes:
        thresholds: Rising distances. The first is ``-inf``, which accepts nothing.
        false_accept: The share of unlike pairs accepted at each threshold.
        true_accept: The share of like pairs accepted at each threshold.
    """

    thresholds: np.ndarray
    false_accept: np.ndarray
    true_accept: np.ndarray

    @property
    def auc(self) -> float:
        """The area under the curve: the chance that a like pair is nearer than an unlike one."""
        return float(np.trapezoid(self.true_accept, self.false_accept))

    @property
    def equal_error_rate(self) -> float:
        """The rate at which false accepts and false rejects balance."""
        return float(np.interp(1, self.false_accept + self.true_accept, self.false_accept))

    def rate_at(self, false_accept: float) -> float:
        """The best true-accept rate that a threshold reaches with at most this false-accept rate."""
        return float(self.true_accept[self._last_within(false_accept)])

    def threshold_at(self, false_accept: float) -> float:
        """The threshold behind `rate_at`."""
        return float(self.thresholds[self._last_within(false_accept)])

    def _last_within(self, false_accept: float) -> int:
        if not 0 <= false_accept <= 1:
            raise InputError(f"A false-accept rate lies between 0 and 1, but got {false_accept}. 1% is 0.01.")
        return int(np.searchsorted(self.false_accept, false_accept, side="right")) - 1

    def __repr__(self) -> str:
        return f"Verification(auc={self.auc:.4f}, equal_error_rate={self.equal_error_rate:.4f})"


@dataclass(frozen=True, eq=False)
class Identification:
    """How high the right class ranks, for the probes whose class is in the gallery.

    Attributes:
        match_curve: Entry ``k - 1`` is the share of probes whose class is among the ``k`` nearest.
    """

    match_curve: np.ndarray
    _watch_list: Verification | None = field(repr=False)

    def rate(self, rank: int = 1) -> float:
        """The share of probes whose class is among the ``rank`` nearest."""
        check_counts(rank=rank)
        return float(self.match_curve[:rank][-1])

    def rate_at(self, false_accept: float) -> float:
        """The share named correctly, under a threshold that lets at most this share of strangers through."""
        if self._watch_list is None:
            if self.match_curve[0] == 0:
                return 0.0
            raise InputError("A false-accept rate needs strangers: add probes of classes not in the gallery.")
        return self._watch_list.rate_at(false_accept) * self.rate()


def verification(distances: ArrayLike, same: ArrayLike) -> Verification:
    """Score distances as a test of whether two things are the same.

    Args:
        distances: One distance for each pair, in an array of any shape.
        same: True where the pair is of one class, in the same shape.
    """
    alike = np.asarray(same)
    if alike.shape != np.shape(distances):
        raise InputError(
            f"distances has shape {np.shape(distances)}, but same has {alike.shape}. Match them."
        )
    values = as_rows(np.reshape(distances, (-1, 1)), "distances")[:, 0]
    if not np.isin(alike, (0, 1)).all():
        raise InputError("same must hold True or False for each pair, as in labels[:, None] == other_labels.")
    if alike.all() or not alike.any():
        raise InputError("Verification needs both like and unlike pairs, but same has only one kind.")
    false_accept, true_accept, scores = roc_curve(
        alike.ravel().astype(bool), -values, drop_intermediate=False
    )
    return Verification(-scores, false_accept, true_accept)


def identification(distances: ArrayLike, probe_labels: Labels, gallery_labels: Labels) -> Identification:
    """Score distances as a search of a gallery. A class is as near as its nearest entry, and a tie is a miss.

    Args:
        distances: A row for each probe, and a column for each gallery entry.
        probe_labels: The true class of each probe. One that the gallery lacks marks a stranger.
        gallery_labels: The class of each gallery entry.
    """
    matrix = as_rows(distances, "distances")
    gallery = as_labels(gallery_labels, matrix.shape[1], "columns of distances", "gallery_labels")
    classes = list(dict.fromkeys(gallery))
    truth = places(as_labels(probe_labels, len(matrix), "rows of distances", "probe_labels"), classes)
    known, codes = truth >= 0, places(gallery, classes)
    if not known.any():
        raise InputError("No probe's class is in the gallery. Check that both use the same labels.")
    by_class = np.column_stack([matrix[:, codes == code].min(axis=1) for code in range(len(classes))])
    own = by_class[known, truth[known]]
    ranks = (by_class[known] <= own[:, None]).sum(axis=1)
    curve = np.cumsum(np.bincount(ranks - 1, minlength=len(classes))) / len(ranks)
    hits, strangers = own[ranks == 1], by_class[~known].min(axis=1)
    if not (len(hits) and len(strangers)):
        return Identification(curve, None)
    tries = np.concatenate([hits, strangers])
    return Identification(curve, verification(tries, np.arange(len(tries)) < len(hits)))
