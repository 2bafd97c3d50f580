import json
import os
import time
from dataclasses import replace
from pathlib import Path

import psutil
import pytest
from video import clips

import chmrf_pgm as pgm
from chmrf_pgm.batch.cluster import local_client
from chmrf_pgm.batch.folders import assign_folders
from chmrf_pgm.batch.jobs import Job, Recipe
from chmrf_pgm.batch.runner import run_batch
from chmrf_pgm.pipeline.from_tracks import fit_tracks


def scene(path, seed=0):
    path.parent.mkdir(exist_ok=True)
    pgm.simulate(people=3, shots=2, seed=seed).tracklets.save(path)
    return path


def test_a_bad_input_is_named_and_the_others_finish_once(chmrf, tmp_path):
    first, second = scene(tmp_path / "a" / "x.npz"), clips.write(tmp_path / "x.avi", clips.two_shots())
    (bad := tmp_path / "bad.mp4").write_text("no video")
    done = chmrf("batch", first, bad, second, "--out", out := tmp_path / "out", "--workers", 1)
    assert done.returncode == 1 and "bad.mp4 is not a video" in done.stderr and "Traceback" not in done.stderr
    sources = {path.name: json.loads((path / "result.json").read_text())["source"] for path in out.iterdir()}
    assert sources == {"x": str(first), "x-2": str(second)}
    again = [(end.folder.name, end.state) for end in run_batch([second, first], out, Recipe())]
    assert again == [("x-2", "skipped"), ("x", "skipped")]


def test_folders_are_never_shared(tmp_path):
    a, b, c, d = (tmp_path / name for name in ("1/x.npz", "2/X.csv", "x-2.npz", "...csv"))
    out = tmp_path / "out"
    assert assign_folders([a], out) == {a: out / "x"}
    assert assign_folders([b, c, d], out) == {b: out / "X-3", c: out / "x-2", d: out / "input"}
    assert assign_folders([b, a], out) == {b: out / "X-3", a: out / "x"}


def test_any_change_makes_an_input_unfinished(tmp_path):
    job = Job(scene(tmp_path / "x.npz"), tmp_path / "x", Recipe())
    assert not job.is_finished() and job.run().state == "done" and job.is_finished()
    assert not replace(job, recipe=Recipe(model=pgm.CHMRF(2))).is_finished()
    pgm.Hints().save(job.folder / "hints.csv")
    assert not job.is_finished()
    (job.folder / "hints.csv").unlink()
    assert job.is_finished()
    scene(job.source, seed=1)
    assert not job.is_finished()


@pytest.mark.filterwarnings("ignore:.*another input")
def test_a_result_that_another_input_replaced_is_not_finished(tmp_path):
    job = Job(scene(tmp_path / "x.npz"), tmp_path / "x", Recipe())
    job.run()
    fit_tracks(scene(tmp_path / "y.npz", seed=1), job.folder, model=pgm.CHMRF())
    assert not job.is_finished()


def test_a_worker_that_is_stopped_midway_loses_nothing(tmp_path):
    stopped = str(tmp_path / "stopped")

    def stop_once(graph, tracklets):
        if not Path(stopped).exists():
            Path(stopped).write_text(str(os.getpid()))
            psutil.Process().kill()
            time.sleep(60)

    files = [scene(tmp_path / f"{seed}.npz", seed) for seed in range(2)]
    with local_client(1) as client:
        processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
        sockets = [link for process in processes for link in process.net_connections()]
        assert {link.laddr.ip for link in sockets if link.status == "LISTEN"} == {"127.0.0.1"}
        recipe = Recipe(model=pgm.CHMRF(factors=[stop_once]))
        ends = list(run_batch(files, tmp_path / "out", recipe, scheduler=client.scheduler.address))
        assert int(Path(stopped).read_text()) not in {os.getpid(), *client.run(os.getpid).values()}
    assert [end.state for end in ends] == ["done", "done"]
    assert all((end.folder / "faces.csv").is_file() for end in ends)


def test_a_mistake_in_the_options_is_reported_once(tmp_path):
    with pytest.raises(pgm.InputError, match="gallery"):
        list(run_batch([tmp_path / "x.npz"], tmp_path, Recipe(gallery=tmp_path / "none")))
