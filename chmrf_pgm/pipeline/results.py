"""What every run shares: a fit that Ctrl-C cancels, and a result folder written whole or not at all."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np

from chmrf_pgm.models.chmrf import CHMRF
from chmrf_pgm.models.fit import Fit
from chmrf_pgm.models.outputs import write_outputs
from chmrf_pgm.pipeline.earlier import has_new_tracklets, is_same_input, origin, read_json
from chmrf_pgm.support.errors import InputError
from chmrf_pgm.support.files import whole_files
from chmrf_pgm.tracks.mot import write_mot
from chmrf_pgm.tracks.tracklets import Tracklets
from chmrf_pgm.video.record import VideoRecord
from chmrf_pgm.viz.report import write_report

RESULT_FILES = ("faces.csv", "result.json", "timeline.png", "report.html")
MOT_FILE, ANNOTATED_FILE = "mot.txt", "annotated.mp4"
VIDEO_FACTS = ("name", "path", "width", "height", "frames", "duration", "fps", "cuts", "damage", "embedder")


def result_files(*, mot: bool, annotate: bool = False) -> list[str]:
    return [*RESULT_FILES, *[MOT_FILE] * mot, *[ANNOTATED_FILE] * annotate]


def check_folder(out: Path, source: Path, files: list[str]) -> None:
    """Refuse, before any work is done, a folder that cannot take the results or would lose the input."""
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file, but a folder is needed there. Choose another name.")
    if any((out / name).resolve() == source.resolve() for name in files):
        raise InputError(f"The results would replace the input, {source}. Choose another folder for them.")


def finished_fit(model: CHMRF, tracklets: Tracklets, **arguments: Any) -> Fit:
    """`CHMRF.fit`, except that Ctrl-C raises, so that half an answer never replaces a whole one."""
    fit = model.fit(tracklets, **arguments)
    if fit.diagnostics["interrupted"]:
        raise KeyboardInterrupt
    return fit


def write_results(
    fit: Fit,
    out: Path,
    *,
    source: Path,
    record: VideoRecord | None,
    doubt: bool,
    mot: bool,
    feature_file: Path | None = None,
    annotate: bool = False,
    progress: bool | None = None,
) -> None:
    """Write the `result_files`. ``record`` is of the video that the tracklets came from, if that is known."""
    facts: dict[str, Any] = {
        "source": str(source.absolute()),
        "warnings": list(fit.notes),
        "files": result_files(mot=mot, annotate=annotate),
    }
    if feature_file:
        facts["feature_file"] = str(feature_file.absolute())
    if record:
        facts["video"] = {name: getattr(record, name) for name in VIDEO_FACTS} | vars(record.settings)
        facts["video"]["tracks_digest"] = record._tracks_digest
        facts["warnings"] += [f"{record.name} {record.damage}."] * bool(record.damage)
    earlier = read_json(out / "result.json")
    with whole_files(out) as scratch:
        write_outputs(fit, scratch, doubt=doubt, extra=_writable(facts))
        title = record.name if record else source.name
        write_report(
            fit, scratch / "report.html", title=title, warnings=facts["warnings"], record=record, doubt=doubt
        )
        if mot:
            write_mot(scratch / MOT_FILE, fit.tracklets, identities(fit))
        if annotate:
            _write_annotated(fit, source, scratch / ANNOTATED_FILE, progress)
    _remove_stale(out, earlier, facts["files"], source)
    if fit._hints and not fit._hints._stamps and has_new_tracklets(earlier, facts):
        warnings.warn(
            f"The tracklets in {out} are new, so the hints' ids may now mean other faces. Check them.",
            stacklevel=3,
        )
    if origin(earlier) and not is_same_input(earlier, _writable(facts)):
        warnings.warn(
            f"{out} held the result of another input, {origin(earlier)}, which has been replaced. "
            "Give each input a folder of its own to keep both.",
            stacklevel=3,
        )


def _remove_stale(out: Path, earlier: dict[str, Any], written: list[str], source: Path) -> None:
    """Only a file that the earlier result lists goes, since one of the same name may be the user's own."""
    for name in (MOT_FILE, ANNOTATED_FILE):
        is_stale = name in (earlier.get("files") or []) and name not in written
        if is_stale and (out / name).resolve() != source.resolve():
            (out / name).unlink(missing_ok=True)


def identities(fit: Fit) -> np.ndarray:
    """Each face's id in a MOTChallenge result: its person, or its track where people are arbitrary."""
    is_arbitrary = fit.tracklets.feature is None and fit._model.n_people is not None
    return np.where(is_arbitrary & (fit.labels >= 0), fit.tracks, fit.labels)[fit.tracklets.index]


def _write_annotated(fit: Fit, video: Path, path: Path, progress: bool | None) -> None:
    from chmrf_pgm.video.annotate import annotate

    people = fit.labels[fit.tracklets.index]
    captions = [fit.names.get(person, f"person {person}") * (person >= 0) for person in people.tolist()]
    annotate(video, fit.tracklets, captions, people, path, progress=progress)


def _writable(value: Any) -> Any:
    """A file's name may hold bytes that are not Unicode, which UTF-8 cannot store."""
    if isinstance(value, dict):
        return {key: _writable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_writable(item) for item in value]
    return value.encode(errors="replace").decode() if isinstance(value, str) else value
