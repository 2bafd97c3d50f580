"""Learn the shipped weights, and the weights that leave each production out.

python benchmarks/learn_weights.py          runs ``chmrf learn --fresh``, into the package's weights.json
python benchmarks/learn_weights.py --folds  writes a file for each production into benchmarks/folds/
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from tracks_data import DATA, Case, load

import chmrf_pgm as pgm
from chmrf_pgm.cli.learn import learn
from chmrf_pgm.models import parameters
from chmrf_pgm.models.joint.training import Material, learn_from

FOLDS = Path(__file__).parent / "folds"
PRODUCTIONS = {
    "arrested_development": ["films/episode_part"],
    "friends": ["films/friends_scene", "films/friends_clip"],
    "big_bang_theory": ["films/bbt_clip"],
    "star_trek": ["films/star_trek_clip"],
    "lfw": ["films/lfw_photos"],
    "mot17_09": ["tracks/mot17_09"],
    "mot17_05": ["tracks/mot17_05"],
    "notting_hill": ["tracks/notting_hill_deep_0", "tracks/notting_hill_pixels_0"],
    "umist": ["tracks/umist_pixels_0"],
}


def weights_without(family: str) -> pgm.Weights:
    """The weights that never saw this family's production."""
    for production, names in PRODUCTIONS.items():
        if family.startswith(production) or f"films/{family}" in names:
            return pgm.Weights.load(FOLDS / f"{production}.json")
    return pgm.Weights()


def simulated() -> list[Case]:
    """No real scene has a large cast that its features tell apart cleanly, or faces that cross."""
    scenes = [
        pgm.simulate(people=60, shots=30, difficulty=0.7, dimensions=64, seed=5),
        pgm.simulate(seed=5),
        pgm.simulate(people=20, shots=30, difficulty=0.3, seed=6),
    ]
    return [(scene.tracklets, scene.identity) for scene in scenes]


def paths_without(left_out: str | None) -> list[Path]:
    return [DATA / f"{name}.npz" for key, names in PRODUCTIONS.items() if key != left_out for name in names]


def main() -> None:
    if "--folds" in sys.argv:
        FOLDS.mkdir(exist_ok=True)
        material = {path: Material(*load(path), seed=0) for path in paths_without(None)}
        made_up = [Material(*case, seed=0) for case in simulated()]
        for production in PRODUCTIONS:
            learned = learn_from([*map(material.get, paths_without(production)), *made_up], None)
            rounded = {name: round(value, 3) for name, value in learned.items()}
            pgm.Weights(**rounded).save(FOLDS / f"{production}.json")
        return
    with tempfile.TemporaryDirectory() as folder:
        paths = paths_without(None)
        for number, (tracklets, identity) in enumerate(simulated()):
            tracklets.save(path := Path(folder) / f"simulated_{number}.npz")
            np.savetxt(path.with_suffix(".truth.txt"), identity, fmt="%d")
            paths.append(path)
        learn(paths, Path(parameters.__file__).with_name("weights.json"), fresh=True)


if __name__ == "__main__":
    main()
