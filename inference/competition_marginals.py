"""log Z and marginals on the UAI competition models, with no engine named, against the published answers.

An exact answer must be within 1e-3 in log10 Z and 1e-5 in every probability, or this exits with an error.
"""

import argparse
import math
import sys
import warnings
from pathlib import Path

import numpy as np

import chmrf_pgm as pgm

MODELS = Path(__file__).resolve().parents[2] / "shared" / "data" / "uai"


def report(path: Path, seconds: float | None) -> bool:
    """Print a model's row, and return whether it is free of exact answers that are wrong."""
    graph, cells, agrees = pgm.read_uai(path, f"{path}.evid"), [path.stem], True

    result = pgm.infer(graph, task="log_z", seconds=seconds)
    published = pgm.interop.read_answer(f"{path}.PR")
    assert result.log_z is not None and published.log_z is not None
    error = (result.log_z - published.log_z) / math.log(10)
    agrees &= not result.exact or abs(error) <= 1e-3
    cells += [describe(result), f"{error:+.2g}"]

    if Path(f"{path}.MAR").exists():
        result = pgm.infer(graph, task="marginals", seconds=seconds)
        published = pgm.interop.read_answer(f"{path}.MAR")
        assert result.marginals is not None and published.marginals is not None
        errors = np.abs(result.marginals["x"] - published.marginals["x"]).max(axis=1)
        agrees &= not result.exact or errors.max() <= 1e-5
        cells += [describe(result), f"{errors.max():.2g}", f"{errors.mean():.2g}"]
    else:
        cells += ["none published", "", ""]
    print(f"| {' | '.join(cells)} |", flush=True)
    return agrees


def describe(result: pgm.Result) -> str:
    return f"{'exact' if result.exact else result.engine}, {result.seconds:.2g} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, help="a time limit for each answer")
    options = parser.parse_args()
    if not MODELS.is_dir():
        sys.exit("The competition models are absent: they belong in shared/data/uai, beside the checkout.")
    warnings.simplefilter("ignore")  # the table says which answers are approximate
    print("| Model | PR | Error in log10 Z | MAR | Largest error | Mean error |\n|---|---|--:|---|--:|--:|")
    paths = [answer.with_suffix("") for answer in sorted(MODELS.glob("*/*.uai.PR"))]
    if wrong := [path.stem for path in paths if not report(path, options.seconds)]:
        sys.exit(f"Exact answers differ from the published ones on: {', '.join(wrong)}")


if __name__ == "__main__":
    main()
