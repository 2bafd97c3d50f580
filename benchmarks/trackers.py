"""Does linking mend a tracker's identities? IDF1 before and after, on PETS 2009 and TUD, beside ByteTrack.

    python benchmarks/trackers.py [--peers-python PATH]

The files have boxes and no features, so this measures linking on motion alone. ByteTrack is that of the
``trackers`` package, in an environment of its own, with its defaults and the sequence's frame rate.
"""

import argparse
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import pandas as pd

import chmrf_pgm as pgm
from chmrf_pgm.tracks import write_mot
from chmrf_pgm.tracks.truth import score_files

ROOT = Path(__file__).resolve().parents[1]
DATA = ROOT.parent / "shared" / "data" / "mot"
SEQUENCES = {"pets09_s2l1": 7, "tud/TUD-Campus": 25, "tud/TUD-Stadtmitte": 25}  # Frames a second.
BYTETRACK = """
import sys
import numpy as np, supervision, trackers

rows = np.loadtxt(sys.argv[1], delimiter=",")
tracker, found = trackers.ByteTrackTracker(frame_rate=float(sys.argv[3])), []
for frame in range(1, int(rows[:, 0].max()) + 1):
    now = rows[rows[:, 0] == frame]
    corners = np.hstack([now[:, 2:4], now[:, 2:4] + now[:, 4:6]])
    tracked = tracker.update(supervision.Detections(corners, confidence=now[:, 6]))
    for box, number in zip(tracked.xyxy, tracked.tracker_id):
        if number >= 0:
            found.append([frame, number + 1, *box[:2], *(box[2:] - box[:2]), 1, -1, -1, -1])
np.savetxt(sys.argv[2], found, delimiter=",", fmt="%.6g")
"""


def before_and_after(given: Path, truth: Path, fps: float, scratch: Path) -> dict[str, float]:
    """IDF1 in percent: of the tracklets, and of the fit with the true frame rate and with the default one."""
    tracklets, result = pgm.read_tracklets(given, fps=fps), scratch / "result.txt"
    scores = {}
    for title, labels in (
        ("given", None),
        ("linked", pgm.CHMRF().fit(tracklets).labels),
        ("linked, rate not given", pgm.CHMRF().fit(pgm.read_tracklets(given)).labels),
    ):
        write_mot(result, tracklets, tracklets.index if labels is None else labels[tracklets.index])
        scores[title] = 100 * score_files(result, truth)["IDF1"]
    return scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--peers-python", type=Path, default=ROOT / ".venv-peers" / "bin" / "python")
    peers = parser.parse_args().peers_python
    if not DATA.is_dir():
        sys.exit(f"This needs the MOTChallenge files in {DATA}, which are not part of the project.")
    if not peers.is_file():
        print(f"ByteTrack is left out, since there is no {peers}. Give --peers-python.", file=sys.stderr)
    warnings.filterwarnings("ignore", "There are no features")

    rows = {}
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        for sequence, fps in SEQUENCES.items():
            folder = DATA / sequence
            inputs = {"detections, joined by us": folder / "det.txt", "its tracker's": folder / "test.txt"}
            if peers.is_file():
                inputs["ByteTrack's"] = tracked = scratch / "bytetrack.txt"
                subprocess.run([peers, "-c", BYTETRACK, folder / "det.txt", tracked, str(fps)], check=True)
            for source, path in inputs.items():
                if path.is_file():
                    rows[folder.name, source] = before_and_after(path, folder / "gt.txt", fps, scratch)
    print("IDF1, %")
    print(pd.DataFrame(rows).T.rename_axis(["sequence", "tracklets"]).round(1).to_string())


if __name__ == "__main__":
    main()
