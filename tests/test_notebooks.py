"""The example notebooks: their saved outputs, and runs through nbconvert and in JupyterLab."""

import os
import re
import shutil
import subprocess
import sys

import browser
import nbformat
import pytest
from conftest import REPOSITORY
from conversation import Table
from examples import EXAMPLES, run_example
from playwright.sync_api import expect
from tutorials import SAVED_TYPES, code_cells

NOTEBOOKS = sorted(REPOSITORY.glob("notebooks/*/*.ipynb"))


@pytest.mark.parametrize("name", ["word_count", "visualize_data", "dataflow_word_count"])
def test_it_gives_what_it_has_saved(kernel, name):
    run_example(kernel, f"{name}.ipynb")


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_its_saved_outputs_suit_github(path):
    text = path.read_text()
    assert len(text) < 60_000
    assert not re.search(r"/(tmp|home|root|Users)/|127\.0\.0\.1", text)
    cells = code_cells(nbformat.read(path, as_version=4))
    assert [it.execution_count for it in cells] == list(range(1, len(cells) + 1))
    assert not any("execution" in it.metadata for it in cells)
    for output in (it for cell in cells for it in cell.outputs if it.output_type != "stream"):
        assert output.data and set(output.data) <= set(SAVED_TYPES)


def test_nbconvert_runs_the_word_count(tmp_path):
    shutil.copy(EXAMPLES / "word_count.ipynb", tmp_path)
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
    shutil.copy(EXAMPLES / "visualize_data.ipynb", tmp_path)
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


def test_a_saved_table_is_not_taken_for_a_fresh_one_in_jupyterlab(tmp_path):
    """Each cell gets the count that it had saved, but the text has other words."""
    browser.chromium()
    saved = nbformat.read(EXAMPLES / "word_count.ipynb", as_version=4)
    code_cells(saved)[
        0
    ].source = "%%writefile data/a.txt\nfresh1 fresh2 fresh3 fresh4 fresh5 fresh6"
    nbformat.write(saved, tmp_path / "a.ipynb")
    lab = [sys.executable, "-m", "jupyterlab", "--allow-root", f"--notebook-dir={tmp_path}"]
    with (
        browser.serving(
            [*lab, "--LabApp.default_url=/lab/tree/a.ipynb"], tmp_path, os.environ
        ) as url,
        browser.opened(url) as notebook,
    ):
        counts = notebook.cell("show!(counts")
        expect(counts).to_contain_text("first 5 of 23 rows")
        browser.count_words(notebook)
        # Unlike `expect`, these do not wait.
        assert "[5]" in counts.inner_text() and "fresh" in counts.inner_text()
        assert "tide" not in notebook.run("collect!(counts").inner_text()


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
