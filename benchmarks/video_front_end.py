"""The video front end: faces found, how well features tell people apart, its cost and its memory.

Run it whole, or name some parts: python benchmarks/video_front_end.py [faces] [features] [cost] [memory]
"""

import itertools
import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist, squareform
from sklearn.metrics import roc_auc_score

from chmrf_pgm.tracks.association import overlaps
from chmrf_pgm.video import extract
from chmrf_pgm.video.appearance import Appearance
from chmrf_pgm.video.assembly import longest_gap
from chmrf_pgm.video.extraction import RecentFaces
from chmrf_pgm.video.faces import Faces
from chmrf_pgm.video.settings import Settings

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
ANIMATION, LIVE = DATA / "video" / "Megamind.avi", DATA / "video" / "short_hamilton_clip.mp4"
DETECTORS: dict[str, dict[str, Any]] = {
    "viola-jones": {},
    "yunet": {"detector": "yunet", "detector_model": str(DATA / "weights" / "yunet_s_640_640.onnx")},
}
# Model-labelled: the two people who appear in two shots of the live clip, as (frame, x, y) of their faces.
RETURNING = {"singer": [(10, 545, 55), (150, 245, 75)], "pianist": [(10, 65, 195), (35, 370, 210)]}


def run(video: Path, **options: Any) -> Any:
    with tempfile.TemporaryDirectory() as out:
        return extract(video, out, progress=False, **options)


def against_labels(tracklets: Any) -> tuple[np.ndarray, np.ndarray]:
    """The overlap of each labelled face with each face found, and the labelled identities."""
    labels = pd.read_csv(ANIMATION.with_suffix(".labels.csv")).query("identity >= 0")
    same_frame = labels[["frame"]].to_numpy() == tracklets.frame
    return overlaps(labels[list("xywh")].to_numpy(), tracklets.box) * same_frame, labels[
        "identity"
    ].to_numpy()


def faces() -> list[dict[str, Any]]:
    rows = []
    for name, options in DETECTORS.items():
        tracklets = run(ANIMATION, **options)
        overlap, _ = against_labels(tracklets)
        rows.append(
            {
                "detector": name,
                "found, IoU 0.3": np.mean(overlap.max(axis=1) >= 0.3),
                "found, IoU 0.5": np.mean(overlap.max(axis=1) >= 0.5),
                "faces": tracklets.n_faces,
                "false": np.sum(overlap.max(axis=0) < 0.3),
                "tracklets": len(tracklets),
            }
        )
    return rows


def set_distances(feature: np.ndarray, group: np.ndarray) -> np.ndarray:
    """Cosine distances between the nearest faces of each two groups, after whitening within groups."""
    centred = pd.DataFrame(feature - feature.mean(axis=0), dtype=float)
    within = np.cov(centred - centred.groupby(group).transform("mean"), rowvar=False)
    variances, axes = np.linalg.eigh(within)
    white = centred.to_numpy() @ axes / np.sqrt(variances + variances.mean())
    distance = pd.DataFrame(squareform(pdist(white, "cosine")))
    return distance.groupby(group).min().T.groupby(group).min().to_numpy()


def separation(feature: np.ndarray, group: np.ndarray, person: np.ndarray) -> float:
    """The chance that two groups of one person are nearer than two groups of different people."""
    pairs = np.triu_indices(len(person), 1)
    return roc_auc_score((person[:, None] == person)[pairs], -set_distances(feature, group)[pairs])


def features() -> list[dict[str, Any]]:
    from sklearn.decomposition import PCA

    film = np.load(DATA / "faces" / "notting_hill.npz")
    crops, runs = film["gray60"], film["run"]
    cast = pd.Series(film["identity"]).groupby(runs).median().to_numpy()
    whole_crop = Faces.from_boxes(np.array([[5.4, -1.8, 49, 62]]), np.ones(1))
    described = np.vstack(
        [Appearance().embed(cv2.cvtColor(c, cv2.COLOR_GRAY2BGR), whole_crop) for c in crops]
    )
    of_film = {
        "pixels": PCA(32, random_state=0).fit_transform(crops.reshape(len(crops), -1).astype(float)),
        "appearance": described[:, : Appearance.face_dimensions],
    }
    rows = []
    for name in of_film:
        drawn = run(ANIMATION, features=name, **DETECTORS["yunet"])
        overlap, identity = against_labels(drawn)
        truth = np.where(overlap.max(axis=0) >= 0.3, identity[overlap.argmax(axis=0)], -1)
        person = pd.Series(truth).groupby(drawn.index).median().to_numpy()
        row = {"features": name, "animation": separation(drawn.feature, drawn.index, person)}

        live = run(LIVE, features=name, **DETECTORS["yunet"])
        distance = set_distances(live.feature, live.index)
        every_pair = distance[np.triu_indices(len(live), 1)]
        middle = live.box[:, :2] + live.box[:, 2:] / 2
        for who, places in RETURNING.items():
            a, b = (
                live.index[np.where(live.frame == frame, np.hypot(*(middle - xy).T), np.inf).argmin()]
                for frame, *xy in places
            )
            row[f"rank of {who}"] = f"{np.sum(every_pair <= distance[a, b])} of {len(every_pair)}"
        rows.append(row | {"film, face only": separation(of_film[name], runs, cast)})
    return rows


def decode_and_detect(video: Path, **options: Any) -> None:
    """The baseline: the same detector on every frame, and nothing else. It does not even look for cuts."""
    detector, capture = Settings(**options).build_detector(), cv2.VideoCapture(str(video))
    recent = RecentFaces(longest_gap(capture.get(cv2.CAP_PROP_FPS)))
    for frame in itertools.count(1):
        decoded, image = capture.read()
        if not decoded:
            return
        if detector.follows:
            recent.add(frame, detector.detect(image, frame, recent.boxes() if frame > 1 else None).box)
        else:
            detector.detect(image)


def cost() -> list[dict[str, Any]]:
    import scenedetect  # noqa: F401  Loaded now, because imports are not timed.

    cv2.setNumThreads(1)  # Processor time on one thread, which other programs disturb least.
    rows = []
    for video, (name, options) in itertools.product([ANIMATION, LIVE], DETECTORS.items()):
        seconds = []
        for job in (decode_and_detect, run):
            start = time.process_time()
            job(video, **options)
            seconds.append(time.process_time() - start)
        alone, whole = seconds
        rows.append(
            {
                "video": video.name,
                "detector": name,
                "alone, s": alone,
                "whole, s": whole,
                "ratio": whole / alone,
            }
        )
    return rows


def peak_memory(video: Path) -> tuple[int, float]:
    count = run(video, **DETECTORS["yunet"]).n_faces
    status = Path("/proc/self/status")
    if status.exists():  # Linux's ru_maxrss starts from the parent's peak.
        return count, int(status.read_text().split("VmHWM:")[1].split()[0]) / 2**10
    return count, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def memory() -> list[dict[str, Any]]:
    capture, size = cv2.VideoCapture(str(LIVE)), (320, 180)
    images = [cv2.resize(capture.read()[1], size, interpolation=cv2.INTER_AREA) for _ in range(270)]
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for name, shown, empty in [("clip", 1, 0), ("then no faces", 1, 9), ("repeated", 10, 0)]:
            video = Path(folder, "long.avi")
            writer = cv2.VideoWriter(str(video), cv2.VideoWriter.fourcc(*"mp4v"), 30, size)
            for image in images * shown + [images[0] * 0] * (len(images) * empty):
                writer.write(image)
            writer.release()
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh_process:
                count, peak = fresh_process.submit(peak_memory, video).result()
            rows.append(
                {"video": name, "frames": len(images) * (shown + empty), "faces": count, "peak, MB": peak}
            )
    return rows


if __name__ == "__main__":
    parts = {part.__name__: part for part in (faces, features, cost, memory)}
    if not DATA.is_dir():
        sys.exit(f"This benchmark needs the third-party videos and weights in {DATA}.")
    if set(sys.argv[1:]) - set(parts):
        sys.exit(f"The parts are: {', '.join(parts)}.")
    for title in sys.argv[1:] or parts:
        print(f"\n{title}\n{pd.DataFrame(parts[title]()).round(3).to_string(index=False)}", flush=True)
