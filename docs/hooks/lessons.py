"""Runs a lesson as a notebook, and writes it out as Markdown."""

import base64
import hashlib
import html
import os
import tempfile
from pathlib import Path
from typing import Any

import jupytext
import nbformat
from mkdocs.exceptions import PluginError
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError
from traitlets.config import Config

ROOT = Path(__file__).resolve().parents[2]
CACHE = ROOT / "build" / "lessons"
MOST_SECONDS = 300  # for one cell, which may have to compile the engines' kernels


def executed(script: Path) -> Any:
    """The lesson with its outputs. It runs again only once it or the package has changed."""
    sources = [script, *sorted(ROOT.glob("chmrf_pgm/**/*.py*"))]
    stamp = hashlib.sha256(
        b"".join(path.read_bytes() for path in sources if path.suffix != ".pyc")
    ).hexdigest()
    kept = CACHE / f"{script.stem}.ipynb"
    if kept.exists() and (notebook := nbformat.read(kept, as_version=4)).metadata.get("stamp") == stamp:
        return notebook

    notebook = jupytext.read(script)
    with tempfile.TemporaryDirectory() as folder:
        # Sockets in a private folder open no port, and kernels that start together cannot collide.
        sockets = {"transport": "ipc", "ip": f"{folder}/kernel"} if os.name == "posix" else {}
        client = NotebookClient(
            notebook, timeout=MOST_SECONDS, kernel_name="python3", config=Config(KernelManager=sockets)
        )
        try:
            client.execute(cwd=folder)
        except CellExecutionError as error:
            raise PluginError(f"{script.name} failed:\n{error}") from error
    for cell in notebook.cells:
        if cell.cell_type == "code":  # warnings name this machine's paths
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
    notebook.metadata["stamp"] = stamp
    CACHE.mkdir(parents=True, exist_ok=True)
    nbformat.write(notebook, kept)
    return notebook


def as_markdown(notebook: Any, stem: str) -> tuple[str, dict[str, bytes]]:
    """The page, and its pictures by file name."""
    parts = []
    pictures: dict[str, bytes] = {}
    for cell in notebook.cells:
        parts.append(cell.source if cell.cell_type == "markdown" else f"```python\n{cell.source}\n```")
        for output in cell.get("outputs", ()):
            data = output.get("data", {})
            if "image/png" in data:
                name = f"{stem}_{len(pictures) + 1}.png"
                pictures[name] = base64.b64decode(data["image/png"])
                shown = f'<img src="{name}" alt="Figure {len(pictures)} of this lesson">'
            else:
                text = output.get("text") or data.get("text/plain", "")
                shown = data.get("text/html") or f"<pre>{html.escape(text)}</pre>"
            parts.append(f'<div class="output">{shown}</div>')
    return "\n\n".join(parts), pictures
