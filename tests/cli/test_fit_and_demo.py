import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import chmrf_pgm as pgm


@pytest.fixture(scope="module")
def scene():
    return pgm.simulate(people=3, shots=3, difficulty=0.3, seed=0)


def test_the_demo_shows_that_coupling_wins_and_scores_itself(chmrf, tmp_path):
    done = chmrf("demo", "--out", "out", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    rows = {
        line[:18].strip(): float(line.split("%")[0].split()[-1])
        for line in done.stdout.splitlines()
        if "%" in line
    }
    assert rows["coupled"] > max(rows["linking alone"], rows["clustering alone"])
    scores = json.loads(chmrf("score", tmp_path / "out", tmp_path / "out/scene.truth.txt", "--json").stdout)
    assert 100 * scores["accuracy"] == pytest.approx(rows["coupled"], abs=0.06)


def test_fit_writes_one_row_for_each_input_row_in_order(chmrf, tmp_path, scene):
    rows = np.random.default_rng(0).permutation(scene.tracklets.n_faces)
    table = scene.tracklets.to_frame().iloc[rows]
    table.to_csv(tmp_path / "tracks.csv", index=False)
    done = chmrf("fit", tmp_path / "tracks.csv", "--people", 3, "--engine", "icm", "--out", tmp_path / "out")
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "out/faces.csv").read_bytes().startswith(b"frame,tracklet,track,person,x,y,w,h")
    faces = pd.read_csv(tmp_path / "out/faces.csv")
    assert np.allclose(faces[["frame", "tracklet", "x", "h"]], table[["frame", "tracklet", "x", "h"]])
    assert pgm.score_tracks(scene.identity[rows], faces["person"])["accuracy"] == 1
    result = json.loads((tmp_path / "out/result.json").read_text())
    assert (result["format_version"], result["settings"]["engine"], len(result["people"])) == (1, "icm", 3)
    assert (tmp_path / "out/timeline.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("fault", "message"), [("cut", "cut short"), ("nan", "line 4"), ("missing", "does not exist")]
)
def test_bad_input_gets_one_line_and_leaves_earlier_outputs(chmrf, tmp_path, scene, fault, message):
    path = tmp_path / ("tracks.csv" if fault == "nan" else "tracks.npz")
    if fault == "cut":
        scene.tracklets.save(path)
        path.write_bytes(path.read_bytes()[:2000])
    elif fault == "nan":
        table = scene.tracklets.to_frame()
        table.loc[2, "f1"] = np.nan
        table.to_csv(path, index=False)
    (tmp_path / "out").mkdir()
    (tmp_path / "out/faces.csv").write_text("earlier")
    done = chmrf("fit", path, "--out", tmp_path / "out")
    assert done.returncode == 1
    assert message in done.stderr
    assert len(done.stderr.splitlines()) == 1
    assert [(p.name, p.read_text()) for p in (tmp_path / "out").iterdir()] == [("faces.csv", "earlier")]


def test_help_loads_no_heavy_library():
    code = "import sys, chmrf_pgm.cli.app; print([m for m in ('numpy', 'jax', 'rich') if m in sys.modules])"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"
