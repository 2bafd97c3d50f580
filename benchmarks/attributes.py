"""DPH on CMU Face Images with most labels hidden, against the same network on the fully labelled images.

    python benchmarks/attributes.py [--splits 1]

Of each person's images, 8 are queries and 2 are fully labelled. Half of the rest show only their identity,
and half only their attributes. All images but the queries are ranked.
"""

import argparse
from collections.abc import Iterator

import numpy as np
import pandas as pd
from hashing import average_precision, shared_file

from chmrf_pgm.retrieval import DPH

QUERY, BOTH, IDENTITY_ONLY, ATTRIBUTES_ONLY = range(4)
POSES = ["left", "right", "straight", "up"]


def deal_roles(identity: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    role = np.empty(len(identity), int)
    for person in np.unique(identity):
        rows = rng.permutation(np.flatnonzero(identity == person))
        role[rows[:8]], role[rows[8:10]] = QUERY, BOTH
        role[rows[10::2]], role[rows[11::2]] = IDENTITY_ONLY, ATTRIBUTES_ONLY
    return role


def precisions(
    model: DPH, codes: np.ndarray, identity: np.ndarray, table: pd.DataFrame, role: np.ndarray
) -> Iterator[tuple[str, float]]:
    """The average precision of every query of the three kinds."""
    # Ties keep their order, so the order is made random.
    stored = np.random.default_rng(0).permutation(np.flatnonzero(role != QUERY))
    truth = {name: column.to_numpy() for name, column in table.items()}
    for row in np.flatnonzero(role == QUERY):
        glasses = truth["sunglasses"][row]
        pose = next(name for name in POSES if truth[name][row])
        for kind, by_person, wanted in [
            ("same person", True, {}),
            ("pose and eyes", False, {pose: True, "sunglasses": glasses}),
            ("same person, sunglasses toggled", True, {"sunglasses": not glasses}),
        ]:
            order = stored[
                model.search(codes[stored], like=codes[row] if by_person else None, attributes=wanted)
            ]
            conditions = [truth[name][order] == value for name, value in wanted.items()]
            if by_person:
                conditions.append(identity[order] == identity[row])
            yield kind, average_precision(np.all(conditions, axis=0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--splits", type=int, default=1)
    splits = parser.parse_args().splits
    with np.load(shared_file("faces/cmu_faces.npz")) as data:
        images, identity = data["gray"], data["identity"]
        table = pd.DataFrame({pose: data["pose"] == pose for pose in POSES})
        table["sunglasses"] = data["eyes"] == "sunglasses"

    results = []
    for split in range(splits):
        role = deal_roles(identity, np.random.default_rng(split))
        names = np.where(role == ATTRIBUTES_ONLY, "", identity)
        shown = table.astype(float)
        shown[role == IDENTITY_ONLY] = np.nan
        for training, rows in [("partly labelled too", role != QUERY), ("fully labelled only", role == BOTH)]:
            # Both get the steps that the larger set has by default.
            model = DPH(steps=int((role != QUERY).sum()), seed=split).fit(
                images[rows], names[rows], shown[rows]
            )
            found = precisions(model, model.encode(images), identity, table, role)
            results += [(training, split, kind, precision) for kind, precision in found]
    scores = pd.DataFrame(results, columns=["training", "split", "query", "mAP"])
    by_split = scores.groupby(["query", "training", "split"], sort=False)["mAP"].mean()
    print(by_split.groupby(["query", "training"]).agg(["mean", "min", "max"]).round(3).to_string())


if __name__ == "__main__":
    main()
