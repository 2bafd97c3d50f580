"""What a hashing network is fed: images or feature vectors, brought to one form and varied for training."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from chmrf_pgm.support.errors import InputError
from chmrf_pgm.tracks.checks import LARGEST_VALUE

SIDE = 32
MOST_FEATURES = 65_536
SHIFT = 3
LIGHTING = 0.2
FEATURE_NOISE = 0.5
ROWS_AT_ONCE = 1024

# One array of images or of feature vectors, or a list of images of several sizes.
Samples = np.ndarray | list[np.ndarray]


def checked_samples(given: Any) -> Samples:
    """``given`` as images or as feature vectors. An array is not copied."""
    if isinstance(given, list | tuple) and len(given):
        try:
            items = [np.asarray(item) for item in given]
        except ValueError as error:
            raise InputError("A sample has rows of different lengths. Make them equal.") from error
        if all(item.ndim >= 2 for item in items):
            for row, image in enumerate(items):
                _check_images(image[None], f"Image {row}")
            return items
        if len({item.shape for item in items}) > 1:
            raise InputError("The feature vectors differ in length. Make them equal.")
    array = np.asarray(given)
    if array.ndim == 2:
        _check_features(array)
    elif array.ndim in (3, 4):
        _check_images(array, "The array of images")
    else:
        raise InputError(
            f"The samples have shape {array.shape}. Give images as (count, height, width, channels), "
            "or feature vectors as (count, length). One sample alone is sample[None]."
        )
    return array


def _check_images(images: np.ndarray, name: str) -> None:
    if images.ndim > 4 or 0 in images.shape[1:] or (images.ndim == 4 and images.shape[3] > 4):
        raise InputError(
            f"{name} has {images.shape[1:]} as (height, width, channels). Put the 1 to 4 channels last."
        )
    if images.ndim == 3 and images.shape[2] <= 4:
        raise InputError(
            f"{name} has grey images only {images.shape[2]} pixels wide. If this is one image with "
            "its channels, give image[None]."
        )
    fits_a_byte = images.dtype == np.uint8 or (
        images.dtype.kind in "iu" and images.min(initial=0) >= 0 and images.max(initial=0) <= 255
    )
    if not fits_a_byte:
        raise InputError(
            f"{name} holds {images.dtype} values, but pixels are whole numbers from 0 to 255. "
            "Scale them to that range and use .astype('uint8')."
        )


def _check_features(features: np.ndarray) -> None:
    if features.dtype.kind not in "biuf":
        raise InputError(f"The feature vectors hold {features.dtype} values, but need plain numbers.")
    if not 1 <= features.shape[1] <= MOST_FEATURES:
        raise InputError(
            f"The feature vectors have length {features.shape[1]:,}, but need 1 to {MOST_FEATURES:,}. "
            "Reduce long ones with PCA."
        )
    for first in range(0, len(features), ROWS_AT_ONCE):
        usable = (abs(features[first : first + ROWS_AT_ONCE]) <= np.float64(LARGEST_VALUE)).all(axis=1)
        if not usable.all():
            raise InputError(
                f"Feature vector {first + usable.argmin()} (counting from 0) has a value that is NaN, "
                f"infinite or beyond ±{LARGEST_VALUE:.0e}. Mend or remove it."
            )


def _are_images(samples: Samples) -> bool:
    return isinstance(samples, list) or samples.ndim > 2


def _resized(images: Samples, channels: int) -> np.ndarray:
    """Images as one uint8 array (count, SIDE, SIDE, channels), grey or RGB."""
    shape = (SIDE, SIDE, channels)
    if isinstance(images, np.ndarray) and images.shape[1:] == shape:
        return images.astype(np.uint8, copy=False)
    resized = np.empty((len(images), *shape), np.uint8)
    for row, image in enumerate(images):
        pixels = image[..., 0] if image.shape[2:] == (1,) else image
        picture = Image.fromarray(pixels.astype(np.uint8)).convert("L" if channels == 1 else "RGB")
        resized[row] = np.asarray(picture.resize((SIDE, SIDE), Image.Resampling.BILINEAR)).reshape(shape)
    return resized


@dataclass(frozen=True)
class Intake:
    """The form of sample that one network takes, and the centre and scale of its training data."""

    takes_images: bool
    centre: np.ndarray  # one value for each channel or feature
    scale: float

    @classmethod
    def fitted_to(cls, samples: Samples) -> "Intake":
        """Measure at most ``ROWS_AT_ONCE`` evenly spaced samples."""
        some = samples[:: -(-len(samples) // ROWS_AT_ONCE)]
        if takes_images := _are_images(samples):
            in_colour = any(image.ndim == 3 and image.shape[2] >= 3 for image in samples)
            some = _resized(some, 3 if in_colour else 1)
        values = np.asarray(some, dtype=np.float64)
        values = values.reshape(-1, values.shape[-1])
        # One scale for all features keeps the geometry that an embedder has already learned.
        return cls(takes_images, values.mean(axis=0), float(np.sqrt(values.var(axis=0).mean())) or 1.0)

    @property
    def width(self) -> int:
        return len(self.centre)

    def conformed(self, samples: Samples) -> np.ndarray:
        """Samples in the network's size and channels, still in their own units."""
        if self.takes_images and _are_images(samples):
            return _resized(samples, self.width)
        if not self.takes_images and not _are_images(samples) and np.shape(samples)[1] == self.width:
            return np.asarray(samples)
        wanted = "images" if self.takes_images else f"feature vectors of length {self.width}"
        found = "images" if _are_images(samples) else f"feature vectors of length {np.shape(samples)[1]}"
        raise InputError(
            f"The model was trained on {wanted}, but these are {found}. Give it the same kind, "
            "with one sample alone as sample[None]."
        )

    def standardised(self, batch: np.ndarray) -> np.ndarray:
        return ((batch - self.centre) / self.scale).astype(np.float32)

    def varied(self, batch: np.ndarray, rng: np.random.Generator, flip: bool) -> np.ndarray:
        """A standardised batch, changed at random in ways that should leave its codes alone."""
        if not self.takes_images:
            return self.standardised(batch) + FEATURE_NOISE * rng.standard_normal(batch.shape, np.float32)
        count = len(batch)
        padded = np.pad(batch, [(0, 0), (SHIFT, SHIFT), (SHIFT, SHIFT), (0, 0)], mode="reflect")
        crops = np.lib.stride_tricks.sliding_window_view(padded, batch.shape[1:], axis=(1, 2, 3))
        top, left = rng.integers(2 * SHIFT + 1, size=(2, count))
        images = crops[np.arange(count), top, left, 0]
        if flip:
            mirrored = rng.random(count) < 0.5
            images[mirrored] = images[mirrored, :, ::-1]
        contrast, brightness = rng.uniform(-LIGHTING, LIGHTING, (2, count, 1, 1, 1)).astype(np.float32)
        return self.standardised(images) * (1 + contrast) + 2 * brightness
