"""Result folders of a made-up series, in which each character is a point in feature space."""

import json

import numpy as np
import pandas as pd

import chmrf_pgm as pgm
from chmrf_pgm.tracks.tables import write_table

CAST = np.random.default_rng(0).normal(size=(8, 24))
LENGTH = 10


def episode(folder, characters, *, seed=0, names=None, people=None, dimensions=24):
    """Track ``t`` shows ``characters[t]`` in frames 10t + 1 to 10t + 10, at 25 frames a second."""
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(seed)
    track = rng.permutation(np.repeat(np.arange(len(characters)), LENGTH))
    frame = np.argsort(np.argsort(track, kind="stable")) + 1
    feature = CAST[np.array(characters, int)[track]] + 0.3 * rng.normal(size=(len(track), 24))
    source = folder / f"{folder.name}.npz"
    pgm.Tracklets(frame, track, np.ones((len(track), 4)), feature[:, :dimensions]).save(source)
    person = np.array(characters if people is None else people, int)[track]
    faces = pd.DataFrame({"frame": frame, "track": track, "person": person, "seconds": (frame - 1) / 25})
    if names:
        faces["name"] = [names.get(who, "") for who in person]
    write_table(faces, folder / "faces.csv")
    (folder / "result.json").write_text(json.dumps({"format_version": 1, "source": str(source)}))
    return folder


def found(hits):
    return {(hit.video, hit.track) for hit in hits}
