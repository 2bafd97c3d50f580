"""The manual's examples run, and give what it says."""

import re
from pathlib import Path


def test_the_examples_of_the_manual(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "sets.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, flags=re.DOTALL)), names)
    assert names["model"].predict(names["sets"][21:]).tolist() == ["Ann", "Bo", "Cy"] * 3
