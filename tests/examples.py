"""Runs an example notebook's cells, and compares their tables with those that it has saved."""

import nbformat
from conftest import REPOSITORY
from conversation import Table

EXAMPLES = REPOSITORY / "notebooks/examples"


def contents(table):
    """The rows of a live stream depend on the clock, so of those only the columns count."""
    if "recorded from" in table.caption or table.caption.startswith(("recordings", "DataFrame")):
        return [name for name in table.names if name != "window"]
    return sorted(table.rows)


def run_example(kernel, name, timeout=300):
    """Gives each code cell's reply."""
    replies = []
    for cell in nbformat.read(EXAMPLES / name, as_version=4).cells:
        if cell.cell_type == "code":
            reply = kernel.wait(kernel.send(cell.source, cell.id), timeout)
            assert reply.content["status"] == "ok", reply.error
            pages = [it.get("data", {}).get("text/html", "") for it in cell.outputs]
            saved = [Table.from_html(page) for page in pages if "<table" in page]
            assert list(map(contents, reply.tables)) == list(map(contents, saved))
            replies.append(reply)
    return replies
