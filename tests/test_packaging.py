import importlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
PUBLIC = [
    ".".join(stub.parent.relative_to(ROOT).parts) for stub in sorted(ROOT.glob("chmrf_pgm/**/__init__.pyi"))
]


@pytest.mark.parametrize("name", PUBLIC)
def test_every_public_name_loads_and_is_documented(name):
    package = importlib.import_module(name)
    assert not [n for n in package.__all__ if not getattr(package, n).__doc__]


def test_the_wheel_holds_the_whole_package_and_nothing_else(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True
    )
    (wheel,) = tmp_path.glob("*.whl")
    subprocess.run([sys.executable, "-m", "zipfile", "-e", wheel, tmp_path / "site"], check=True)

    def files(root):
        return {
            p.relative_to(root) for p in (root / "chmrf_pgm").rglob("*.*") if "__pycache__" not in p.parts
        }

    assert files(tmp_path / "site") == files(ROOT)
    assert [p.name for p in (tmp_path / "site").iterdir() if p.suffix != ".dist-info"] == ["chmrf_pgm"]
    code = "import chmrf_pgm as pgm; pgm.FactorGraph(); print(pgm.__file__)"
    environment = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}
    found = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=environment, text=True)
    assert found.startswith(str(tmp_path))
