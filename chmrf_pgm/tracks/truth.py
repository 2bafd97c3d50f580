"""Scores of a result file against a truth file, in whichever forms they come."""

import re
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from chmrf_pgm.support.errors import InputError
from chmrf_pgm.support.files import PathLike
from chmrf_pgm.tracks import checks, columns, mot, tables
from chmrf_pgm.tracks.columns import BOX
from chmrf_pgm.tracks.scores import label_codes, match_boxes, score_idf1, score_tracks

RESULT_SPELLINGS = {**columns.BOX_SPELLINGS, "person": ["person", "identity", "id"], "track": ["track"]}
TRUTH_SPELLINGS = {
    **columns.BOX_SPELLINGS,
    "identity": ["identity", "truth", "person", "label", "name", "id"],
    "tracklet": ["tracklet"],
    "confidence": ["conf"],
}


def score_files(result: PathLike, truth: PathLike) -> dict[str, float]:
    """Every score that the two files allow. Labelled boxes add ``found`` and the IDF1 scores."""
    faces = _read_result(Path(result))
    labelled = _read_truth(Path(truth), len(faces))
    box_scores = {}
    if "x" in labelled:
        labelled = labelled[labelled["identity"] >= 0]
        if labelled.empty:
            raise InputError(f"{truth} has no box with an identity, so there is nothing to score.")
        true_frame, true_id, true_box = _boxes(labelled, "identity")
        frame, _, box = found = _boxes(faces, "person")
        match = match_boxes(true_frame, true_box, frame, box)
        identity = np.where(match >= 0, true_id[match], -1)
        box_scores = {"found": int((match >= 0).sum()) / len(labelled)}
        box_scores |= score_idf1((true_frame, true_id, true_box), found)
        if box_scores["found"] == 0:
            warnings.warn(f"No box of {result} matches one of {truth}. Are they of one video?", stacklevel=2)
            return box_scores
    else:
        identity = labelled["identity"].to_numpy()
    optional = {name: faces.get(name) for name in ("track", "frame", "shot")}
    return score_tracks(identity, faces["person"], **optional) | box_scores


def _boxes(table: pd.DataFrame, label: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return table["frame"].to_numpy(), table[label].to_numpy(), table[BOX].to_numpy()


def _read_result(path: Path) -> pd.DataFrame:
    if path.is_dir():
        path = path / "faces.csv"
    if path.is_file() and not tables.filled_lines(path, 1):  # the MOTChallenge result of an empty video
        return pd.DataFrame(columns=["frame", "person", *BOX], dtype=np.int64)
    if layout := columns.header_of(path, RESULT_SPELLINGS):
        tables.require_columns(path, layout.names, ["frame", "person", *BOX])
        return _read_named(path, layout, ["person", "track", "shot"])
    table = _read_mot(path, "person")
    if table is None:
        raise InputError(
            f"{path} is not a result. Give a result folder, its faces.csv or a MOTChallenge file."
        )
    return table.assign(track=table["person"])


def _read_truth(path: Path, count: int) -> pd.DataFrame:
    """A column ``identity``: with frames and boxes, or else with ``count`` rows."""
    table = None
    if layout := columns.header_of(path, TRUTH_SPELLINGS) or _lone_header(path):
        has_boxes = any(name in layout.names for name in BOX)
        tables.require_columns(path, layout.names, ["frame", "identity", *BOX] if has_boxes else ["identity"])
        table = _read_named(path, layout, ["identity"])
    if table is None:
        table = _read_mot(path, "identity")
    if table is None:
        table = _read_list(path)
    if "x" in table:
        return table[table["confidence"] != 0] if "confidence" in table else table
    if len(table) != count:
        raise InputError(
            f"{path} has {len(table):,} identities, but the result has {count:,} faces. "
            "Give one for each row, with -1 where it is unknown."
        )
    return table


def _lone_header(path: Path) -> tables.Layout | None:
    """A header whose only known name is the identity's. A line such as "Person 1" is an identity instead."""
    layout = tables.find_header(path, TRUTH_SPELLINGS["identity"])
    names = columns.standard_names(layout.names, TRUTH_SPELLINGS)
    return replace(layout, names=names) if "identity" in names and layout.separator != " " else None


def _read_list(path: Path) -> pd.DataFrame:
    """One identity on each line."""
    identities = {}
    for line, text in tables.filled_lines(path):
        cell = text.strip(' \t,;"')
        parts = re.split(r"[,;\s]+", cell)
        if cell.lower() == "nan" or (len(parts) > 1 and all(map(checks.is_number, parts))):
            raise InputError(
                f"{path}, line {line}: '{cell[:40]}' is not one identity. Give one a line, with -1 where it "
                "is unknown, or a header that names the column 'identity'."
            )
        if cell:
            identities[line] = cell
    with checks.located(path, list(identities)):
        return pd.DataFrame({"identity": label_codes(np.array([*identities.values()], object), "identity")})


def _read_named(path: Path, layout: tables.Layout, labels: list[str]) -> pd.DataFrame:
    flag = ["confidence"] if "identity" in labels else []
    table = columns.read_faces(path, layout, labels, ["frame", *BOX, *flag])
    with checks.located(path, table.index):
        for name in set(labels).intersection(table.columns):
            table[name] = label_codes(table[name], name)
        if "x" in table:
            table["frame"] = checks.whole(table["frame"].to_numpy(), "frame")
            checks.boxes(table[BOX])
    return table


def _read_mot(path: Path, label: str) -> pd.DataFrame | None:
    if (found := mot.read_mot(path)) is None:
        return None
    with checks.located(path, found[1]):
        arguments = mot.mot_arguments(found[0])
    table = pd.DataFrame(arguments["box"], columns=BOX)
    table["frame"], table[label] = arguments["frame"], label_codes(arguments["tracklet"], label)
    table["confidence"] = arguments.get("confidence", 1)
    return table
