"""The example notebooks, through nbconvert and in JupyterLab."""

import os
import re
import shutil
import subprocess
import sys

import browser
import nbformat
from conftest import REPOSITORY
from conversation import Table
from playwright.sync_api import expect


def test_nbconvert_runs_the_word_count(tmp_path):
    shutil.copy(REPOSITORY / "notebooks/examples/word_count.ipynb", tmp_path)
    command = [sys.executable, "-m", "nbconvert", "--execute", "--to=notebook", "--inplace"]
    subprocess.run([*command, "word_count.ipynb"], cwd=tmp_path, check=True, timeout=300)
    cells = nbformat.read(tmp_path / "word_count.ipynb", as_version=4).cells
    (top,) = [cell for cell in cells if cell.source.endswith("\ntop")]
    assert Table.from_html(top.outputs[-1].data["text/html"]).rows[:2] == [
        ["the", "10"],
        ["tide", "4"],
    ]
    assert "boats: 3\n" in (tmp_path / "out/counts-00000-of-00001").read_text()


def test_nbconvert_draws_the_visualize_data_notebook(tmp_path):
    shutil.copy(REPOSITORY / "notebooks/examples/visualize_data.ipynb", tmp_path)
    command = [sys.executable, "-m", "nbconvert", "--execute", "--to=markdown"]
    subprocess.run([*command, "visualize_data.ipynb"], cwd=tmp_path, check=True, timeout=600)
    rides, hourly, own = (
        it.read_text() for it in sorted(tmp_path.glob("*_files/*.svg"), key=place)
    )
    assert "rides: overview of 100,000 rows, 5 columns" in rides and "Manhattan" in rides
    assert "window_start" in hourly
    assert "Short rides cost more" in own and "<polyline" in own


def place(picture):
    """nbconvert names it for its cell and its output."""
    return [int(number) for number in picture.stem.split("_")[-2:]]


def test_an_edit_is_followed_and_a_deletion_is_stale_in_jupyterlab(tmp_path):
    browser.chromium()
    with (
        browser.serving(["beamcell", "lab"], tmp_path, os.environ) as address,
        browser.opened(address) as notebook,
    ):
        for cell in ["%%writefile", "read_text", "flat_map_into", "count_per_element"]:
            notebook.run(cell)
        table = notebook.run("show!(counts", replace=("n = 5", "n = 50"))
        expect(table.get_by_role("row", name="the 10", exact=True)).to_be_visible()
        expect(table.get_by_role("row", name="The 2", exact=True)).to_be_visible()

        notebook.run("flat_map_into", replace=("to_string", "to_lowercase"))
        table = notebook.run("show!(counts")
        expect(table.get_by_role("row", name="the 12", exact=True)).to_be_visible()
        expect(table).not_to_contain_text("STALE")

        notebook.cell("flat_map_into").locator(".jp-InputPrompt").click()
        notebook.menu("Edit", "Delete Cell")
        expect(notebook.run("show!(counts")).to_contain_text(re.compile("STALE: `?words"))
