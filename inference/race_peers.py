"""Race belief propagation, Gibbs sampling and graph cuts against PGMax, THRML and PyMaxflow.

    python inference/race_peers.py [--peers-python PATH] [--quick]

Each runner is a process of its own, so that its start and its peak memory are its own too. The peers live in
another environment: see peers/requirements.txt. Every row also checks that the two sides' answers agree.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

HERE = Path(__file__).resolve().parent
BYTECODE = tempfile.TemporaryDirectory()
PEER_OF = {"bp": "PGMax", "start": "PGMax", "gibbs": "THRML", "cut": "PyMaxflow"}
SCRIPT_OF = {"PGMax": "run_pgmax.py", "THRML": "run_thrml.py", "PyMaxflow": "run_maxflow.py"}
# The largest mean difference in marginals, or the share by which our energy may be the higher.
AGREEMENT = {"bp": 0.005, "start": 0.005, "gibbs": 0.05, "cut": 0.005}


class Row(NamedTuple):
    title: str
    work: str
    model: str
    figure: str
    unit: str
    scale: float
    target: float | None = None
    quick: bool = True


def rows() -> list[Row]:
    speed, memory = ("seconds", "ms", 1e3), ("peak_bytes", "MB", 1e-6)
    return [
        Row("sum-product iteration", "bp", "10", *speed),
        Row("sum-product iteration", "bp", "100", *speed, target=10),
        Row("sum-product iteration", "bp", "300", *speed, quick=False),
        Row("sum-product iteration", "bp", "dense", *speed, quick=False),
        Row("Gibbs sweep", "gibbs", "10", *speed),
        Row("Gibbs sweep", "gibbs", "100", *speed, target=3),
        Row("Gibbs sweep", "gibbs", "300", *speed, quick=False),
        Row("expansion", "cut", "100", *speed, target=0.5),
        Row("expansion", "cut", "300", *speed, target=0.5, quick=False),
        Row("start to first result", "start", "10", "first_result", "s", 1, target=2),
        Row("start to first result", "start", "100", "first_result", "s", 1, target=2),
        Row("peak memory", "bp", "300", *memory, target=4, quick=False),
        Row("peak memory", "bp", "dense", *memory, target=4, quick=False),
    ]


def launch(python: str, script: str, work: str, model: str) -> dict[str, Any]:
    command, environment = [python, str(HERE / "peers" / script), work, model], dict(os.environ)
    if script == "run_ours.py":
        # pip leaves the peers with bytecode, and uv leaves us none, so our warm-up gets a place to keep it.
        environment |= {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": BYTECODE.name}
    began = time.time()
    finished = subprocess.run(command, env=environment, capture_output=True, text=True)
    if finished.returncode:
        sys.exit(f"{script} {work} {model} failed:\n{finished.stderr[-2000:]}")
    report = json.loads(finished.stdout.splitlines()[-1])
    report["first_result"][0] -= began
    return report


@cache
def heat(peers_python: str, work: str, model: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """Our report and the peer's, taken one right after the other."""
    ours = launch(sys.executable, "run_ours.py", work, model)
    theirs = launch(peers_python, SCRIPT_OF[PEER_OF[work]], work, model)
    print(f"Raced {work} on {model}", file=sys.stderr)
    return ours, theirs


def difference(ours: dict[str, Any], theirs: dict[str, Any]) -> float:
    if "energy" in ours:
        return (ours["energy"] - theirs["energy"]) / abs(theirs["energy"])
    return float(np.abs(np.subtract(ours["marginals"], theirs["marginals"])).mean())


def race(row: Row, peers_python: str) -> dict[str, str]:
    ours, theirs = heat(peers_python, row.work, row.model)
    ratio, *in_processor_time = np.divide(theirs[row.figure], ours[row.figure])
    apart = difference(ours, theirs)
    verdict = "" if row.target is None else f"{row.target:g}x {'met' if ratio >= row.target else 'MISSED'}"
    return {
        "work": row.title,
        "model": "dense 831" if row.model == "dense" else f"{row.model}x{row.model}",
        "peer": PEER_OF[row.work],
        "theirs": f"{theirs[row.figure][0] * row.scale:.4g} {row.unit}",
        "ours": f"{ours[row.figure][0] * row.scale:.4g} {row.unit}",
        "ratio": f"{ratio:.1f}x",
        "in processor time": "".join(f"{value:.1f}x" for value in in_processor_time),
        "difference": f"{apart:.1e}",
        "target": verdict if apart <= AGREEMENT[row.work] else "ANSWERS DIFFER",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--peers-python", type=Path, default=HERE.parent / ".venv-peers/bin/python")
    parser.add_argument("--quick", action="store_true", help="leave out the large models, which take minutes")
    parser.add_argument("--only", nargs="+", choices=list(PEER_OF), default=list(PEER_OF))
    options = parser.parse_args()
    if not options.peers_python.is_file():
        sys.exit(
            f"There is no Python at {options.peers_python}. Make the peers' environment as "
            f"{HERE / 'peers/requirements.txt'} says, or pass --peers-python."
        )
    for work in options.only:
        launch(sys.executable, "run_ours.py", work, "20")  # so that our kernels are compiled and cached
    chosen = [row for row in rows() if row.work in options.only and (row.quick or not options.quick)]
    print(pd.DataFrame([race(row, str(options.peers_python)) for row in chosen]).to_string(index=False))


if __name__ == "__main__":
    main()
