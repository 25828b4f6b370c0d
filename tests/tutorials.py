"""Runs the tutorials. `python tests/tutorials.py [NAME ...]` saves their outputs."""

import re
import shutil
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import nbformat
from conftest import REPOSITORY
from recording import start

TUTORIALS = REPOSITORY / "notebooks/tutorials"
NAMES = sorted(it.stem for it in TUTORIALS.glob("*.ipynb"))
# What GitHub shows. The extension's own form of a table would double a notebook's size.
SAVED_TYPES = ("text/plain", "text/html", "image/svg+xml")


def read(name):
    return nbformat.read(TUTORIALS / f"{name}.ipynb", as_version=4)


def code_cells(notebook):
    return [it for it in notebook.cells if it.cell_type == "code"]


def solutions(notebook):
    """Each exercise's cell by its number, with the printed solution in place of the stub."""
    sources = {cell.id: cell.source for cell in notebook.cells}
    solved = {}
    for name, stub in sources.items():
        if name.startswith("exercise-"):
            check = re.search(r'^check!\("([\d.]+)".*', stub, re.S | re.M)
            printed = sources[name.replace("exercise", "solution")]
            solution = re.search(r"```rust\n(.*)```", printed, re.S)[1]
            solved[check[1]] = solution + check[0]
    return solved


@contextmanager
def kernel_in(folder):
    """A kernel in a copy of the tutorials' folder."""
    for part in ["checks", "data"]:
        shutil.copytree(TUTORIALS / part, folder / part)
    with start(folder) as kernel:
        yield kernel


def outputs(reply):
    """As a notebook saves them."""
    streams = {"stdout": reply.stdout, "stderr": reply.stderr}
    printed = [dict(output_type="stream", name=k, text=v) for k, v in streams.items() if v]
    pages = [{k: v for k, v in data.items() if k in SAVED_TYPES} for data in reply.displays]
    return [nbformat.v4.new_output(**it) for it in printed] + [
        nbformat.v4.new_output("display_data", it) for it in pages
    ]


def save_outputs(kernel, path, timeout=300):
    notebook = nbformat.read(path, as_version=4)
    for count, cell in enumerate(code_cells(notebook), 1):
        reply = kernel.wait(kernel.send(cell.source, cell.id), timeout)
        assert reply.content["status"] == "ok", reply.error
        cell.outputs, cell.execution_count = outputs(reply), count
    nbformat.write(notebook, path)


def save(name):
    with tempfile.TemporaryDirectory() as folder, kernel_in(Path(folder)) as kernel:
        save_outputs(kernel, TUTORIALS / f"{name}.ipynb")


if __name__ == "__main__":
    for name in sys.argv[1:] or NAMES:
        save(name)
