"""From features to binary codes: by fixed hyperplanes, or by a trained DSH head."""

import hashlib
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from chmrf_pgm.support.errors import InputError
from chmrf_pgm.support.extras import require

if TYPE_CHECKING:
    from chmrf_pgm.retrieval.dsh import DSH

# Stored codes depend on this number and on `hyperplanes`. A change to either needs a new index format.
BITS = 512


@cache
def hyperplanes(dimensions: int, bits: int) -> Any:
    """A FAISS quantiser whose bits are the sides of fixed planes through the origin (Charikar, 2002).

    Two vectors at an angle θ differ in a share θ/π of their bits. The planes come from a hash function, not
    from data or a random generator, so they are the same for every video, machine and version of FAISS.
    """
    faiss = require("faiss", "search")
    noise = hashlib.shake_256(b"chmrf hyperplanes").digest(bits * dimensions)
    matrix = np.frombuffer(noise, np.uint8).reshape(bits, dimensions) - 127.5
    # The nearest orthogonal matrix, whose bits repeat one another less.
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    quantiser = faiss.IndexLSH(dimensions, bits, True, False)
    faiss.copy_array_to_vector((left @ right).astype(np.float32).ravel(), quantiser.rrot.A)
    return quantiser


@dataclass(frozen=True)
class FixedQuantiser:
    """Needs no training. Where features go on to hair and clothing, the face has the first half of a code."""

    dimensions: int
    face_dimensions: int
    code_bytes = BITS // 8

    def encode(self, features: np.ndarray) -> np.ndarray:
        """Rows that hold only the face's features get only the face's half of a code."""
        bits = BITS if self.face_dimensions == self.dimensions else BITS // 2
        codes = []
        for part in np.hsplit(features, [self.face_dimensions]):
            if part.shape[1]:
                # Histograms are all positive, so uncentred they would all lie on one side of most planes.
                centred = part - part.mean(axis=1, keepdims=True)
                codes.append(hyperplanes(part.shape[1], bits).sa_encode(centred.astype(np.float32)))
        return np.hstack(codes)


@dataclass(frozen=True, eq=False)
class TrainedQuantiser:
    """A DSH head in its stored form. JAX is loaded only when there is something to encode."""

    arrays: dict[str, np.ndarray]
    details: dict[str, Any]

    @classmethod
    def of(cls, model: Any) -> "TrainedQuantiser":
        """From a `DSH`, or from the path of a saved one."""
        from chmrf_pgm.retrieval.dsh import DSH

        arrays, details = (model if isinstance(model, DSH) else DSH.load(model))._stored()
        if details["takes_images"]:
            raise InputError("The model was trained on images, but an index hashes features. Train on those.")
        return cls({name: np.asarray(array) for name, array in arrays.items()}, details)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, TrainedQuantiser)
            and self.details == other.details
            and all(np.array_equal(array, other.arrays.get(name, ())) for name, array in self.arrays.items())
        )

    @property
    def dimensions(self) -> int:
        return len(self.arrays["centre"])

    @property
    def code_bytes(self) -> int:
        return -(-self.details["settings"]["bits"] // 8)

    @cached_property
    def _model(self) -> "DSH":
        from chmrf_pgm.retrieval.dsh import DSH

        return DSH._restored(self.arrays, self.details)

    def encode(self, features: np.ndarray) -> np.ndarray:
        """Rows that hold only the face's features are completed with the mean of the training data."""
        whole = np.tile(self.arrays["centre"], (len(features), 1))
        whole[:, : features.shape[1]] = features
        return self._model.encode(whole) if len(whole) else np.empty((0, self.code_bytes), np.uint8)
