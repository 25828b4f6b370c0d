"""The extension, in JupyterLab in Chromium."""

import os
import re
import sys
from contextlib import contextmanager

import browser
import nbformat
import pytest
from conftest import skip_if_missing
from jupyter_core.paths import jupyter_path
from playwright.sync_api import expect

MARKUP = "<img src=x onerror=document.title=1>"
NUMBERS = "let p = Pipeline::new();\nlet numbers = p.create(0..5000_u64).map(move |x| x * k);"
CELLS = [
    "let k = 2_u64;",
    NUMBERS,
    "show!(numbers, n = 5);",
    f"""#[derive(Clone, Serialize, Deserialize)]
struct Odd {{ #[serde(rename = "{MARKUP}")] text: String, big: u64 }}
let odd = numbers.apply("{MARKUP}", |xs| {{
    xs.filter(|x| *x < 6).map(|x| Odd {{ text: "{MARKUP}".into(), big: u64::MAX - x }})
}});
show!(odd, visualize_data = true);""",
    'std::fs::write("started", "")?;\n'
    'while !std::fs::exists("go")? { std::thread::sleep(std::time::Duration::from_millis(20)) }',
    'let q = Pipeline::new();\nlet ticks = q.generate_sequence(Sequence::every("10ms"));\n'
    'ib::options().cache_root("recordings");',
    'show!(ticks, duration = "1s");',
]


@contextmanager
def lab(folder, notebooks):
    """JupyterLab on the first of the notebooks. No script on the page may fail."""
    browser.chromium()
    is_built = any(os.path.exists(it) for it in jupyter_path("labextensions/beamcell-inspector"))
    skip_if_missing(None if is_built else "the extension is not installed")
    kernelspec = {"name": "beamcell", "display_name": "Beamcell (Rust)"}
    for name, cells in notebooks.items():
        cells = [nbformat.v4.new_code_cell(it) for it in cells]
        notebook = nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernelspec})
        nbformat.write(notebook, folder / name)
    first = f"--LabApp.default_url=/lab/tree/{next(iter(notebooks))}"
    command = [sys.executable, "-m", "jupyterlab", "--allow-root", first]
    failures = []
    with (
        browser.serving(command, folder, os.environ) as address,
        browser.opened(address, width=1700, height=1900) as notebook,
    ):
        notebook.page.on("pageerror", lambda error: failures.append(error.stack))
        # JupyterLab's question about news would lie over the inspector's buttons.
        notebook.page.add_style_tag(content=".Toastify { display: none }")
        yield notebook
    assert [it for it in failures if "beamcell-inspector" in it] == []


@pytest.fixture
def notebook(tmp_path):
    with lab(tmp_path, {"a.ipynb": CELLS, "b.ipynb": ["1"]}) as notebook:
        notebook.run("let k")
        notebook.run("let numbers")
        yield notebook


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def item(panel, name):
    return panel.get_by_role("treeitem", name=re.compile(f"^{name} "))


def first_cell(within):
    return within.get_by_role("gridcell").first


def open_file(page, name):
    page.locator(".jp-DirListing-item", has_text=name).dblclick()


def inspect(notebook):
    notebook.menu("Beamcell", "Open Beamcell Inspector")
    return notebook.page.locator(".bc-panel")


def test_three_ways_to_open_it_and_panels_side_by_side(notebook):
    page, panels = notebook.page, inspect(notebook)
    item(panels, "numbers").click()
    expect(panels.get_by_role("gridcell").nth(2)).to_have_text("4")

    page.keyboard.press("Control+Shift+c")
    page.keyboard.type("Beamcell Inspector")
    page.keyboard.press("Enter")
    expect(panels).to_have_count(2)
    data, graph = panels.nth(0), panels.nth(1)
    expect(graph.locator(".bc-node", has_text="numbers")).to_contain_text("5,000 rows")
    expect(first_cell(data)).to_be_visible()
    button(graph, "Hide the list").click()
    expect(graph.get_by_role("tree")).to_be_hidden()

    notebook.run("let k", replace=("2", "3"))
    expect(data.get_by_role("alert")).to_contain_text("STALE: ")
    expect(item(data, "numbers")).to_contain_text("stale")
    expect(graph.locator(".bc-node", has_text="numbers")).to_contain_text("stale")
    notebook.run("let numbers")
    expect(data.get_by_role("gridcell").nth(2)).to_have_text("6")
    expect(data).not_to_contain_text(re.compile("stale", re.IGNORECASE))

    open_file(page, "b.ipynb")
    expect(page.locator(".lm-TabBar-tab", has_text="b.ipynb")).to_be_visible()
    notebook.wait_for_kernel()
    notebook.menu("File", "New Launcher")
    page.locator(".jp-LauncherCard:visible", has_text="Beamcell Inspector").click()
    page.locator(".jp-Dialog select").select_option("b.ipynb")
    button(page, "Inspect").click()
    expect(panels.nth(2)).to_contain_text("b.ipynb")
    expect(panels.nth(2)).to_contain_text("No pipelines yet")


def test_tables_work_during_a_cell_and_are_static_without_their_kernel(notebook, tmp_path):
    page, table, panel = notebook.page, notebook.run("show!(numbers"), inspect(notebook)
    notebook.cell("started").locator(".cm-content").click()
    page.keyboard.press("Control+Enter")
    while not (tmp_path / "started").exists():
        expect(notebook.cell("started").locator(".jp-InputPrompt")).to_contain_text("*")
    button(table, "Next page").click()
    expect(first_cell(table)).to_have_text("10")
    table.get_by_role("columnheader").dblclick()
    expect(first_cell(table)).to_have_text("9998")
    table.get_by_role("searchbox").fill("4242")
    expect(table.get_by_role("gridcell")).to_have_text(["4242"])
    item(panel, "numbers").click()
    button(panel, "Last page").click()
    expect(panel).to_contain_text("4,901–5,000 of 5,000")
    notebook.cell("started").locator(".jp-InputPrompt").click()
    expect(page.get_by_text("Beamcell (Rust) | Busy")).to_be_visible()
    (tmp_path / "go").touch()
    notebook.wait_for_kernel()

    notebook.menu("File", "Save Notebook")
    tab = page.locator("#jp-main-dock-panel .lm-TabBar-tab", has_text="a.ipynb")
    expect(tab).not_to_have_class(re.compile("jp-mod-dirty"))
    tab.locator(".lm-TabBar-tabCloseIcon").click()
    expect(panel).to_contain_text("The notebook is closed")
    open_file(page, "a.ipynb")
    button(table, "Next page").click()
    expect(first_cell(table)).to_have_text("10")
    # The notebook has opened on top of the inspector.
    covered = page.locator(".lm-TabBar-tab", has_text="Inspector: a")
    covered.click()
    expect(item(panel, "numbers")).to_be_visible()
    covered.locator(".lm-TabBar-tabCloseIcon").click()
    item(inspect(notebook), "numbers").click()

    tab.click()
    notebook.menu("Kernel", "Restart Kernel…")
    page.locator(".jp-Dialog .jp-mod-accept").click()
    expect(panel).to_contain_text("No pipelines yet")
    expect(table).to_contain_text("Saved output")
    expect(table.get_by_role("gridcell")).to_have_text(["0", "2", "4", "6", "8"])
    expect(table.get_by_role("button")).to_have_count(0)
    notebook.wait_for_kernel()
    notebook.run("let k", replace=("2", "5"))
    notebook.run("let numbers")
    expect(panel.get_by_role("gridcell").nth(1)).to_have_text("5")

    notebook.menu("File", "Save Notebook")
    expect(tab).not_to_have_class(re.compile("jp-mod-dirty"))
    page.reload()
    expect(item(panel, "numbers")).to_be_visible()
    expect(table).to_contain_text("Saved output")
    (saved,) = nbformat.read(tmp_path / "a.ipynb", as_version=4).cells[2].outputs
    assert "<table" in saved.data["text/html"]


def test_markup_stays_text_and_the_keyboard_reaches_everything(notebook):
    page, output, keys = notebook.page, notebook.run("struct Odd"), notebook.page.keyboard
    expect(output.get_by_role("columnheader").first).to_contain_text(MARKUP)
    expect(output.get_by_role("gridcell").nth(3)).to_have_text(str(2**64 - 3))
    expect(output.get_by_role("region", name="big")).to_contain_text(str(2**64 - 5))
    button(output, MARKUP).click()
    output.get_by_label("colour", exact=True).select_option(label=MARKUP)
    expect(output.locator(".bc-legend")).to_contain_text(MARKUP)
    expect(output.locator("svg.bc-plot")).to_contain_text(MARKUP[:10])

    output.get_by_role("columnheader").first.focus()
    for key in ["ArrowRight", "Enter", "ArrowDown", "d", "d"]:
        keys.press(key)
    expect(page.locator(":focus")).to_have_text(str(2**64 - 5))
    keys.press("Enter")
    expect(output.get_by_role("region", name="Row 3")).to_contain_text(MARKUP)
    expect(page.locator(".jp-CodeCell")).to_have_count(len(CELLS))

    panel = inspect(notebook)
    expect(panel.locator(".bc-node")).to_have_count(3)
    item(panel, "p").focus()
    for key in ["Tab", "End", "Space"]:
        keys.press(key)
    expect(panel.locator(".bc-composite")).to_have_text(MARKUP)
    for key in ["-", "ArrowDown", "Enter"]:
        keys.press(key)
    expect(first_cell(panel)).to_have_text(MARKUP)
    while page.locator(":focus").get_attribute("data-key") != "filter":
        keys.press("Tab")
    keys.press("Enter")
    expect(panel.get_by_label("Column", exact=True)).to_be_focused()
    for key in ["ArrowDown", "Tab", "Tab"]:
        keys.press(key)
    keys.type(f"{2**64 - 3}\n")
    expect(panel.get_by_role("gridcell")).to_have_text([MARKUP, str(2**64 - 3)])
    expect(page.locator("img[src=x]")).to_have_count(0)
    assert page.title() != "1"


def test_a_stream_is_recorded_followed_stopped_and_cleared(notebook):
    notebook.run("generate_sequence")
    panel = inspect(notebook)
    item(panel, "ticks").click()
    expect(panel).to_contain_text("Not recorded yet")
    button(panel, "Start recording").click()
    expect(panel.get_by_role("columnheader").nth(1)).to_contain_text("event_time")
    count = panel.locator(".bc-data .bc-count")
    expect(count).not_to_have_text(count.inner_text())

    button(panel, "Stop").click()
    expect(button(panel, "Resume")).to_be_visible()
    stopped, recording = count.inner_text(), panel.get_by_role("group", name="Recording")
    expect(recording).not_to_have_text(recording.text_content())
    assert count.inner_text() == stopped
    button(panel, "Resume").click()
    expect(count).not_to_have_text(stopped)
    panel.get_by_role("tab", name="Explore").click()
    expect(panel.locator("svg.bc-plot")).to_contain_text("event_time (UTC)")

    button(panel, "Stop recording").click()
    expect(count).to_have_text(re.compile(r"^[\d,]+ rows$"))
    button(panel, "Clear").click()
    notebook.page.locator(".jp-Dialog .jp-mod-accept").click()
    expect(panel).to_contain_text("Not recorded yet")

    table = notebook.run("show!(ticks")
    expect(panel.locator("svg.bc-plot")).to_be_visible()
    button(table, "First page").click()
    expect(first_cell(table)).to_have_text("0")
    expect(table).to_contain_text("stopped after 1s of recorded time")
