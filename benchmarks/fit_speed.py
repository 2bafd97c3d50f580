"""Time and peak memory of whole ``chmrf`` commands, each in a process of its own, with kernels cached.

python benchmarks/fit_speed.py [--million]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CHMRF = Path(sys.executable).with_name("chmrf")
# In a process of its own, since a child's peak memory starts from its parent's.
MAKE_SCENE = """
import json, sys, numpy as np, chmrf_pgm as pgm
scene = pgm.simulate(**json.loads(sys.argv[2]))
scene.tracklets.save(sys.argv[1] + ".npz")
np.savetxt(sys.argv[1] + ".txt", scene.identity, fmt="%d")
"""


def measure(*command: object, repeats: int = 1) -> tuple[float, float]:
    """The best seconds and megabytes of several runs."""
    runs = []
    for _ in range(repeats):
        began = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"{command} failed")
        runs.append((time.perf_counter() - began, usage.ru_maxrss / 1024))
    return min(runs)


def fit(title: str, scene: Path, *options: object, repeats: int = 1) -> float:
    out = scene.with_suffix(".out")
    seconds, megabytes = measure(
        CHMRF, "fit", scene.with_suffix(".npz"), "--out", out, *options, repeats=repeats
    )
    scores = subprocess.check_output([CHMRF, "score", out, scene.with_suffix(".txt")], text=True)
    print(f"| {title} | {seconds:.1f} | {megabytes:,.0f} | {scores.split()[1]} |", flush=True)
    return seconds


def make_scene(scene: Path, **sizes: float) -> Path:
    measure(sys.executable, "-c", MAKE_SCENE, scene, str(sizes).replace("'", '"'))
    return scene


def main(folder: Path) -> None:
    print("| `chmrf fit` | seconds | MB | accuracy |\n|---|---:|---:|---:|")
    scene = make_scene(folder / "paper", faces=19_278, tracklets=277, people=7)
    plain = fit(
        "19,278 faces, 277 tracklets: `--people 7 --no-doubt`", scene, "--people", 7, "--no-doubt", repeats=3
    )
    fit("the same with doubt, as by default", scene, "--people", 7, repeats=2)
    everything = fit(
        "everything on: no `--people`, `--tune --nobody`", scene, "--tune", "--nobody", repeats=2
    )
    fit("`--people 7 --method paper`", scene, "--people", 7, "--method", "paper", repeats=2)
    ratios = [f"Everything on takes {everything / plain:.1f} times a plain fit."]

    if "--million" in sys.argv:
        times = []
        for faces in (100_000, 1_000_000):
            scene = make_scene(
                folder / "large", faces=faces, tracklets=faces // 50, people=12, dimensions=32, difficulty=0.3
            )
            times.append(
                fit(f"{faces:,} faces, {faces // 50:,} tracklets: `--people 12`", scene, "--people", 12)
            )
        fit("the same with no `--people`", scene)
        ratios.append(f"Ten times the faces take {times[1] / times[0]:.1f} times as long.")

    help_seconds = measure(CHMRF, "--help", repeats=7)[0]
    imports = measure(sys.executable, "-c", "import numpy, typer", repeats=7)[0]
    print(
        "",
        *ratios,
        f"`chmrf --help` takes {help_seconds / imports:.2f} times importing NumPy and Typer.",
        sep="\n",
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
