"""DSH against ITQ on the CIFAR-10 subset, and the effect of the regulariser's weight.

    python benchmarks/hashing.py [--model FILE] [--quick]

The 1,000 test images are the queries, and the 5,000 training images are ranked.
"""

import argparse
import resource
import sys
import time
from pathlib import Path

import numpy as np
from sklearn.decomposition import PCA

from chmrf_pgm.retrieval import DSH

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def shared_file(name: str) -> Path:
    if not (DATA / name).is_file():
        sys.exit(f"This benchmark needs {name} in ../shared/data, beside the checkout. It is not there.")
    return DATA / name


def average_precision(hits: np.ndarray) -> float:
    """The mean precision at each hit of one ranking, given best first."""
    ranks = np.flatnonzero(hits) + 1
    return float(np.mean(np.arange(1, len(ranks) + 1) / ranks))


def hamming_order(query: np.ndarray, codes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The rows of packed ``codes``, nearest first, with ties broken at random."""
    return np.argsort(np.bitwise_count(codes ^ query).sum(axis=1) + rng.random(len(codes)))


def itq(train: np.ndarray, test: np.ndarray, bits: int) -> tuple[np.ndarray, np.ndarray]:
    """Iterative quantisation: PCA, then the rotation that loses least by taking signs."""
    pca = PCA(bits, random_state=0).fit(train)
    projected = pca.transform(train)
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(bits, bits)))[0]
    for _ in range(50):
        left, _, right = np.linalg.svd(projected.T @ np.sign(projected @ rotation))
        rotation = left @ right
    return np.packbits(projected @ rotation > 0, axis=1), np.packbits(
        pca.transform(test) @ rotation > 0, axis=1
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", type=Path, help="keep the 48-bit model here, and reuse it if it exists")
    parser.add_argument("--quick", action="store_true", help="stop after the 48-bit model")
    options = parser.parse_args()
    with np.load(shared_file("sets/cifar10_subset.npz")) as data:
        x_train, y_train, x_test, y_test = (data[name] for name in ["x_train", "y_train", "x_test", "y_test"])

    def score(stored: np.ndarray, queries: np.ndarray) -> float:
        rng = np.random.default_rng(0)
        rankings = (y_train[hamming_order(query, stored, rng)] for query in queries)
        return float(np.mean([average_precision(r == y) for r, y in zip(rankings, y_test, strict=True)]))

    def score_model(model: DSH) -> float:
        return score(model.encode(x_train), model.encode(x_test))

    if options.model and options.model.exists():
        full = DSH.load(options.model)
    else:
        began = time.perf_counter()
        full = DSH(bits=48).fit(x_train, y_train)
        seconds = time.perf_counter() - began
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
        print(f"48 bits: trained in {seconds:.0f} s ({time.process_time():.0f} s of CPU), peak {peak:.2f} GB")
        if options.model:
            full.save(options.model)
    scores = {48: score_model(full)}
    print(f"mAP {scores[48]:.3f}", flush=True)
    if options.quick:
        return

    def fine_tuned(model: DSH) -> float:
        return score_model(model.fit(x_train, y_train, start=full))

    print("\n| Bits | DSH | ITQ on pixels |\n|---|---|---|")
    pixels = [images.reshape(len(images), -1).astype(np.float32) for images in (x_train, x_test)]
    for bits in (12, 24, 48):
        if bits not in scores:
            scores[bits] = fine_tuned(DSH(bits))
        print(f"| {bits} | {scores[bits]:.3f} | {score(*itq(pixels[0], pixels[1], bits)):.3f} |", flush=True)

    print("\n| alpha | DSH, 12 bits |\n|---|---|")
    for alpha in (0, 0.001, 0.01, 0.1):
        tuned = scores[12] if alpha == full.alpha else fine_tuned(DSH(12, alpha=alpha))
        print(f"| {alpha} | {tuned:.3f} |", flush=True)


if __name__ == "__main__":
    main()
