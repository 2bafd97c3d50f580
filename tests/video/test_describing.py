from types import SimpleNamespace

import numpy as np

from chmrf_pgm.video.describing import describe_faces
from chmrf_pgm.video.faces import Faces, Sightings


def test_the_described_faces_show_a_head_as_it_is_seen_and_not_only_at_its_clearest():
    count = 48
    is_turned = np.arange(count) % 8 > 0
    faces = Faces.from_boxes(np.tile([10.0, 10, 30, 30], (count, 1)), np.where(is_turned, 0.7, 0.95))
    frames = [SimpleNamespace(number=1 + i, image=np.zeros((50, 50, 3), np.uint8)) for i in range(count)]
    embedder = SimpleNamespace(apart=1.0, dimensions=1, embed=lambda image, face: face.confidence[:, None])
    found = Sightings(np.arange(count), faces, np.ones(count, bool))
    entry = describe_faces(embedder, frames, found, None, convincing=0.6, fps=24)
    assert np.flatnonzero(entry.is_described).tolist() == [2, 7, 12, 17, 22, 27, 32, 37, 42, 46]
    assert all(
        entry.jpegs[row] for row in np.flatnonzero(~is_turned)[[0, -1]]
    )  # Pictures are still the best.
