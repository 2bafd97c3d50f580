import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]


def run_examples(page):
    names = {}
    for code in re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL):
        exec(code, names)
    return names


def test_the_readme_runs_and_does_what_it_shows(capsys):
    names = run_examples("README.md")
    assert names["fit"].labels[0] != names["fit"].labels[-1]
    learned = float(re.search(r"'strength': ([\d.]+)", capsys.readouterr().out)[1])
    assert learned == pytest.approx(1.0, abs=0.15)


def test_the_page_on_the_chmrf_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = run_examples("docs/chmrf.md")
    assert list(names["better"].names.values()) == ["Anna"]
    assert (tmp_path / "result/faces.csv").is_file()
