"""Exact and approximate engines on models of the UAI competitions."""

import argparse
from pathlib import Path

import chmrf_pgm as pgm

FOLDER = Path(__file__).resolve().parents[2] / "shared" / "data" / "uai"
MODELS = ["Grids/Grids_12.uai", "Promedus/Promedus_24.uai", "Segmentation/Segmentation_11.uai"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path, help="UAI files; evidence is read from MODEL.evid")
    parser.add_argument("--seconds", type=float, default=2.0, help="the limit for each engine")
    arguments = parser.parse_args()
    if not arguments.models and not FOLDER.is_dir():
        print(f"There are no competition models in {FOLDER}. Name some .uai files to compare engines on.")
        return
    for model in arguments.models or [FOLDER / name for name in MODELS]:
        evidence = model.with_name(f"{model.name}.evid")
        graph = pgm.read_uai(model, evidence=evidence if evidence.exists() else None)
        print(f"== {model.stem}\n{pgm.compare(graph, seconds=arguments.seconds)}\n")


if __name__ == "__main__":
    main()
