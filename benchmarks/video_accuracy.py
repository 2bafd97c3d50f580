"""From a raw video to a cast list: faces found, accuracy, and what the whole pipeline costs.

python benchmarks/video_accuracy.py [accuracy] [cost]
"""

import sys
import tempfile
import time
from pathlib import Path

import cv2
import pandas as pd
from video_front_end import ANIMATION, DATA, DETECTORS, LIVE, decode_and_detect

import chmrf_pgm as pgm
from chmrf_pgm.tracks.truth import score_files

MODELS = {"none": pgm.CHMRF(), "--people 3": pgm.CHMRF(3), "--nobody": pgm.CHMRF(nobody=True)}


def accuracy() -> pd.DataFrame:
    """On the animation, which has three people. A face is found at an IoU of 0.5."""
    rows = {}
    for detector, options in DETECTORS.items():
        with tempfile.TemporaryDirectory() as out:
            for title, model in MODELS.items():
                fit = pgm.fit_video(ANIMATION, out, model=model, **options)
                scores = score_files(out, ANIMATION.with_suffix(".labels.csv"))
                percent = {f"{name}, %": 100 * scores[name] for name in ("found", "accuracy")}
                rows[detector, title] = {**percent, "people": fit.n_people}
    return pd.DataFrame(rows).T.rename_axis(["detector", "options"]).round(1)


def cost() -> pd.DataFrame:
    """Processor seconds of `fit_video`, with every file written, against a loop that decodes and detects."""
    with (
        tempfile.TemporaryDirectory() as out
    ):  # Imports and compiled code are loaded before the clock starts.
        pgm.fit_video(LIVE, out, **DETECTORS["yunet"])
    cv2.setNumThreads(1)
    rows = {}
    for video in (ANIMATION, LIVE):
        for detector, options in DETECTORS.items():
            began = time.process_time()
            decode_and_detect(video, **options)
            bare = time.process_time() - began
            with tempfile.TemporaryDirectory() as out:
                pgm.fit_video(video, out, **options)
            whole = time.process_time() - began - bare
            rows[Path(video).name, detector] = {"bare, s": bare, "whole, s": whole, "ratio": whole / bare}
    return pd.DataFrame(rows).T.rename_axis(["video", "detector"]).round(2)


if __name__ == "__main__":
    parts = {"accuracy": accuracy, "cost": cost}
    if not set(sys.argv[1:]) <= parts.keys():
        sys.exit(__doc__)
    if not DATA.is_dir():
        sys.exit(f"This needs the videos and weights in {DATA}, which are not part of the project.")
    for part in sys.argv[1:] or parts:
        print(parts[part]().to_string(), end="\n\n", flush=True)
