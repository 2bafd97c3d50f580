"""DSH trained with no labels, on tracks and overlaps, against ITQ and the features themselves.

    python benchmarks/track_codes.py

A face is the query, and the faces of all other tracks are ranked. Its own track, which training has
seen as one person, is left out. Each tracklet is its own track. Identities are used only to score.
"""

import numpy as np
from hashing import average_precision, itq, shared_file

from chmrf_pgm import read_tracklets
from chmrf_pgm.retrieval import DSH

CASES = ["notting_hill_pixels_0", "notting_hill_deep_0", "umist_pixels_0", "mot17_09", "mot17_05"]
BITS, QUERIES = 32, 300


def score(points: np.ndarray, track: np.ndarray, identity: np.ndarray) -> float:
    """mAP by squared distance, which for unpacked bits is Hamming distance. Ties are broken at random."""
    rng, precisions = np.random.default_rng(0), []
    known = rng.permutation(np.flatnonzero(identity >= 0))
    for query in known[:QUERIES]:
        others = rng.permutation(known[track[known] != track[query]])
        distances = ((points[others] - points[query].astype(np.float32)) ** 2).sum(axis=1)
        hits = identity[others[np.argsort(distances, kind="stable")]] == identity[query]
        if hits.any():
            precisions.append(average_precision(hits))
    return float(np.mean(precisions))


def main() -> None:
    print(f"| Case | Features | ITQ, {BITS} bits | DSH, {BITS} bits |\n|---|---|---|---|")
    for case in CASES:
        tracklets = read_tracklets(shared_file(f"tracks/{case}.npz"))
        identity = np.loadtxt(shared_file(f"tracks/{case}.truth.txt"))
        features, tracks = np.asarray(tracklets.feature), np.arange(len(tracklets))
        codes = [itq(features, features, BITS)[0], DSH(BITS).fit_tracks(tracklets, tracks).encode(features)]
        points = [features, *(np.unpackbits(packed, axis=1) for packed in codes)]
        scores = [f"{score(each, tracks[tracklets.index], identity):.3f}" for each in points]
        print(f"| {case} | {' | '.join(scores)} |", flush=True)


if __name__ == "__main__":
    main()
