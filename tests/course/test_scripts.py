"""Runs the solutions and the gallery. The lessons themselves run when the site is built."""

import ast
import importlib
import re
import runpy
from pathlib import Path

import jupytext
import matplotlib.pyplot as plt
import pytest

import chmrf_pgm as pgm

ROOT = Path(__file__).resolve().parents[2]
LESSONS = sorted(ROOT.glob("tutorials/[0-9]*.py"))
SOLUTIONS = sorted(ROOT.glob("tutorials/solutions/*.py"))
GALLERY = sorted(ROOT.glob("models/*.py"))


def each(scripts):
    return pytest.mark.parametrize("script", scripts, ids=lambda path: f"{path.parent.name}/{path.stem}")


@each(SOLUTIONS + GALLERY)
@pytest.mark.filterwarnings("ignore:.*non-interactive")
def test_script_runs_from_any_folder_and_its_claims_hold(script, tmp_path, monkeypatch):
    assert any(isinstance(node, ast.Assert) for node in ast.walk(ast.parse(script.read_bytes())))
    monkeypatch.chdir(tmp_path)
    with plt.rc_context():
        runpy.run_path(str(script), run_name="__main__")
    plt.close("all")
    assert not list(tmp_path.iterdir())


@each(LESSONS)
def test_lesson_asks_a_question_and_ends_with_solved_exercises(script):
    cells = jupytext.read(script).cells
    assert re.match(rf"# {int(script.name[:2])}\. .*\?\n", cells[0].source)
    assert "## Exercises" in cells[-1].source
    assert cells[-1].source.endswith(f"(solutions/{script.name})")
    assert script.parent / "solutions" / script.name in SOLUTIONS
    assert any("assert " in cell.source for cell in cells if cell.cell_type == "code")


@each(LESSONS + GALLERY)
def test_script_is_listed_in_its_folder(script):
    assert f"]({script.name})" in (script.parent / "README.md").read_text(encoding="utf-8")


@each(LESSONS + SOLUTIONS + GALLERY)
def test_script_uses_public_names_only(script):
    for node in ast.walk(ast.parse(script.read_bytes())):
        if isinstance(node, ast.Attribute):
            assert not re.match("_[a-z]", node.attr), ast.unparse(node)
            if ast.unparse(node).startswith("pgm."):
                assert_public(ast.unparse(node))
        elif isinstance(node, ast.ImportFrom) and node.module.startswith("chmrf_pgm"):
            assert {alias.name for alias in node.names} <= set(importlib.import_module(node.module).__all__)


def assert_public(dotted):
    owner = pgm
    for name in re.match(r"[\w.]+", dotted).group().split(".")[1:]:
        if not isinstance(owner, type(pgm)):
            return
        assert name in getattr(owner, "__all__", ()), f"{dotted} is not public"
        owner = getattr(owner, name)
