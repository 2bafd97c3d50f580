"""The automatic choice on the competition's MAP models, and on those whose sums are out of exact reach."""

import argparse
import math
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import chmrf_pgm as pgm

FOLDER = Path(__file__).resolve().parents[2] / "shared" / "data" / "uai"
# Natural-log scores, from the published answers or from toulbar2.
BEST_KNOWN = {
    "Grids_26": 3051.0128,
    "Grids_29": 1542.6647,
    "ImageAlignment_12": -1005.4685,
    "ObjectDetection_17": 11243.9731,
    "Promedas_70": -9.4903,
    "ProteinFolding_11": 4513.1380,
    "Segmentation_12": -51.1507,
    "Segmentation_13": -49.8587,
    "Segmentation_17": -407.0651,
    "wcsp_15": -276.3102,
}
TOO_WIDE = [
    "CNF/2bitcomp_5.cnf",
    "ObjectDetection/ObjectDetection_35",
    "linkage/linkage_14",
]


def read(model: Path) -> pgm.FactorGraph:
    return pgm.read_uai(model, evidence=f"{model}.evid")


def published(model: Path, task: str) -> np.ndarray:
    return np.array(Path(f"{model}.{task}").read_text().split()[1:], dtype=float)


def map_row(model: Path, seconds: float, seed: int) -> dict[str, object]:
    result, known = pgm.infer(read(model), task="map", seconds=seconds, seed=seed), BEST_KNOWN[model.stem]
    assert result.score is not None
    return {
        "model": model.stem,
        "best known": known,
        "score": round(result.score, 4),
        "gap, %": round(100 * (known - result.score) / abs(known), 3) + 0.0,
        "seconds": round(result.seconds, 1),
        "engine": result.engine + ", exact" * result.exact,
    }


def sums_row(model: Path, seed: int) -> dict[str, object]:
    graph = read(model)
    row: dict[str, object] = {"model": model.stem}
    for name, engine in [("automatic", None), ("BP", pgm.BeliefPropagation())]:
        result = pgm.infer(graph, engine, task="marginals", seed=seed)
        assert result.log_z is not None and result.marginals is not None
        row[f"log10 Z error, {name}"] = f"{result.log_z / math.log(10) - published(model, 'PR')[-1]:+.2g}"
        if Path(f"{model}.MAR").exists():
            states = graph["x"].states
            truth = np.delete(published(model, "MAR")[1:], np.cumsum(states + 1) - states - 1)
            errors = np.abs(result.marginals["x"][np.arange(states.max()) < states[:, None]] - truth)
            row[f"largest error, {name}"] = round(errors.max(), 4)
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=0.3, help="the limit for each MAP")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--sums", action="store_true", help="log Z and marginals, with no time limit")
    arguments = parser.parse_args()
    if not FOLDER.is_dir():
        print(f"There are no competition models in {FOLDER}, so there is nothing to measure.")
        return
    warnings.simplefilter("ignore")  # that the answers are approximate
    if arguments.sums:
        rows = [sums_row(FOLDER / f"{name}.uai", arguments.seed) for name in TOO_WIDE]
    else:
        models = [next(FOLDER.glob(f"MAP_*/{name}.uai")) for name in BEST_KNOWN]
        rows = [map_row(model, arguments.seconds, arguments.seed) for model in models]
    print(pd.DataFrame(rows).to_string(index=False, na_rep="-"))


if __name__ == "__main__":
    main()
