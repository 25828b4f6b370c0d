"""Runs an example notebook, and compares its results with those that it has saved.

`python tests/examples.py NAME ...` saves them anew.
"""

import re
import shutil
import sys
import tempfile
from pathlib import Path

import nbformat
from conftest import REPOSITORY
from conversation import Table
from exporting import COMMONEST, UNSTABLE
from recording import start
from tutorials import code_cells, outputs, save_outputs

EXAMPLES = REPOSITORY / "notebooks/examples"
# What a graph says of a step's rows, cache and device, which depends on timing and the machine.
STEP_STATE = re.compile(r"^(#\d+ .*?) \[.*")


def contents(table):
    """The rows of a live stream depend on the clock, so of those only the columns count."""
    if "recorded from" in table.caption or table.caption.startswith(("recordings", "DataFrame")):
        return [name for name in table.names if name != "window"]
    if ": first " in table.caption and table.names[:2] == ["key", "value"]:
        # Which of a grouping's rows come first is not specified.
        return table.caption.removesuffix(" (cached)"), table.names
    return sorted(table.rows)


def results(outputs):
    """A cell's tables, and the lines of its values, graphs and prints that are always the same."""
    tables, printed, shown = [], "", []
    for output in outputs:
        data = output.get("data", {})
        if "<table" in data.get("text/html", ""):
            tables.append(contents(Table.from_html(data["text/html"])))
        elif output.get("name") == "stdout":
            printed += output.text
        elif not data.get("text/plain", "").startswith("Job "):
            shown += data.get("text/plain", "").splitlines()
    lines = printed.splitlines() + [STEP_STATE.sub(r"\1", it) for it in shown]
    return tables, [COMMONEST.sub("", it) for it in lines if not UNSTABLE.match(it)]


def run_example(kernel, name, timeout=300):
    """Gives each code cell's reply."""
    replies = []
    for cell in code_cells(nbformat.read(EXAMPLES / name, as_version=4)):
        reply = kernel.wait(kernel.send(cell.source, cell.id), timeout)
        assert reply.content["status"] == "ok", reply.error
        fresh, saved = results(outputs(reply)), results(cell.outputs)
        assert fresh == saved, f"{cell.id} gives {fresh}, but has saved {saved}"
        replies.append(reply)
    return replies


def save(name):
    with tempfile.TemporaryDirectory() as folder, start(Path(folder)) as kernel:
        shutil.copytree(EXAMPLES / "distilbert", Path(folder, "distilbert"))
        save_outputs(kernel, EXAMPLES / f"{name}.ipynb", timeout=3600)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        save(name)
