"""Exports notebooks, and compares what programs print with what notebooks have saved."""

import re
import subprocess

import nbformat
from nbformat.v4 import new_code_cell, new_notebook

RULE = re.compile(r"-+(  -+)*")
# In an overview, any of several values that tie.
COMMONEST = re.compile(r'(?<=distinct, )"[^"]*" (?=in )')
# What depends on the clock, the machine or the kernel's cache.
UNSTABLE = re.compile(r"Wall time|Wrote |Overwrote |.*\d{4}-\d\d-\d\dT|.*(CPU|GPU)")


def beamcell(*arguments, **options):
    command = ["beamcell", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)


def save(path, *cells):
    """A cell that is text is code."""
    cells = [new_code_cell(it) if isinstance(it, str) else it for it in cells]
    nbformat.write(new_notebook(cells=cells), path)
    return path


def export(notebook, folder, *flags):
    done = beamcell("export", notebook, "-o", folder, *flags)
    assert done.returncode == 0, done.stderr
    return folder


def saved_texts(notebook):
    for cell in nbformat.read(notebook, as_version=4).cells:
        for output in cell.get("outputs", []):
            if output.get("name") != "stderr":
                yield output.get("text") or output.get("data", {}).get("text/plain", "")


def fields(line):
    return re.split(r"  +", line.strip())


def assert_same_results(notebook, printed, only_tables=False):
    """Each saved output is printed, in order. Of a live stream's table only the columns count."""
    lines, at, compared = COMMONEST.sub("", printed).splitlines(), 0, 0
    for saved in (COMMONEST.sub("", text).splitlines() for text in saved_texts(notebook)):
        if len(saved) > 3 and RULE.fullmatch(saved[3]):
            at = next(it for it in range(at, len(lines)) if RULE.fullmatch(lines[it])) + 1
            title, caption = saved[0].split(": ", 1)
            assert lines[at - 4].startswith(f"{title}: ")
            names, rows = (
                [
                    [it for it in fields(line) if it != "window"]
                    for line in (lines[at - 3], saved[1])
                ],
                saved[4:],
            )
            assert names[0] == names[1]
            if "recorded from" in caption or title.startswith(("recordings", "DataFrame")):
                assert not re.match(r"\w+: (0 rows|no rows)", lines[at - 4])
            elif caption.startswith("first ") and names[0][:2] == ["key", "value"]:
                # Which of a grouping's rows come first is not specified.
                assert lines[at - 4] == saved[0].removesuffix(" (cached)")
            else:
                found = lines[at : at + len(rows)]
                assert sorted(map(fields, found)) == sorted(map(fields, rows)), title
                at += len(rows)
            compared += 1
        elif saved and not only_tables and not is_graph(saved):
            for line in (it for it in saved if it.strip() and not UNSTABLE.match(it)):
                assert line in lines[at:]
                at = lines.index(line, at) + 1
                compared += 1
    assert compared


def is_graph(lines):
    """A program's graph has no variables' names, and nothing cached."""
    return re.search(r": \d+ steps?", lines[0])
