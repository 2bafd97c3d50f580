"""Which samples go into each training batch, and what is known of the pairs among them.

A batch depends on the seed and the step alone, so a resumed run sees what an unbroken one would.
"""

import numpy as np
from scipy import sparse

BATCH = 100
# Among many classes, chance alone gives a batch few similar pairs, so samples of one class come in runs.
RUN = 4


class ClassBatches:
    """Passes over all samples, in a new order each time. ``classes`` numbers the class of each from 0."""

    def __init__(self, classes: np.ndarray, seed: int) -> None:
        self.classes, self.seed = classes, seed
        similar_by_chance = ((np.bincount(classes) / len(classes)) ** 2).sum()
        self.run = 1 if similar_by_chance >= RUN / BATCH else RUN
        self._epoch, self._order = -1, np.empty(0, np.int64)

    def rows(self, step: int) -> np.ndarray:
        epochs, places = np.divmod(step * BATCH + np.arange(BATCH), len(self.classes))
        return np.concatenate([self._order_of(epoch)[places[epochs == epoch]] for epoch in np.unique(epochs)])

    def _order_of(self, epoch: int) -> np.ndarray:
        if epoch != self._epoch:
            rng = np.random.default_rng([self.seed, epoch, 1])
            count = len(self.classes)
            by_class = np.lexsort((rng.random(count), self.classes))
            place_of_run = rng.permutation(count // self.run + 1)[np.arange(count) // self.run]
            self._epoch, self._order = epoch, by_class[np.argsort(place_of_run, kind="stable")]
        return self._order


class TrackBatches:
    """Faces of tracks that are seen together, which are the only ones known to differ.

    Args:
        track: The track of each face, numbered from 0 with no gaps.
        overlaps: Pairs of tracks, with shape (count, 2).
    """

    def __init__(self, track: np.ndarray, overlaps: np.ndarray) -> None:
        self.track = track
        self.lengths = np.bincount(track)
        self.starts = np.cumsum(self.lengths) - self.lengths
        self.faces = np.argsort(track, kind="stable")
        one_way = sparse.csr_array(
            (np.ones(len(overlaps), bool), tuple(overlaps.T)), shape=(len(self.lengths),) * 2
        )
        self.together = one_way + one_way.T

    def rows(self, rng: np.random.Generator) -> np.ndarray:
        """Runs of faces from random tracks, each followed by a run from a track that overlaps it, if any."""
        chosen = []
        for track in rng.choice(len(self.lengths), BATCH // RUN):
            others = self.together.indices[self.together.indptr[track] : self.together.indptr[track + 1]]
            chosen += [track, rng.choice(others)] if len(others) else [track]
        tracks = np.repeat(chosen, RUN)[:BATCH]
        return self.faces[self.starts[tracks] + rng.integers(self.lengths[tracks])]

    def pairs(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Masks of the pairs known to be one person, and of those known to be two."""
        tracks = self.track[rows]
        return tracks[:, None] == tracks, self.together[tracks][:, tracks].toarray()
