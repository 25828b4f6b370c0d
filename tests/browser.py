"""JupyterLab in Chromium."""

import os
import re
import secrets
import shutil
import signal
import socket
import subprocess
import time
from contextlib import contextmanager

from conftest import skip_if_missing
from playwright.sync_api import expect, sync_playwright
from services.loopback import free_ports

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
OFFLINE = [
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
]
# A cell may end with the very count and outputs that it had saved. Only its `[*]` shows that it
# ran and that those were cleared, and that can be too brief to poll for.
NOTE_THE_START = """prompt => {
    delete prompt.dataset.started;
    new MutationObserver((changes, observer) => {
        const added = changes.flatMap(change => [...change.addedNodes]);
        if (added.some(node => node.textContent.includes('*'))) {
            prompt.dataset.started = 'yes';
            observer.disconnect();
        }
    }).observe(prompt, { childList: true });
}"""
expect.set_options(timeout=120_000)


def chromium():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    skip_if_missing(not path and "Chromium is not installed")
    return path


@contextmanager
def serving(command, folder, env, timeout=300):
    """Runs a command that ends in JupyterLab, and gives its address."""
    (port,) = free_ports(1)
    token = secrets.token_hex()
    env = env | {
        "JUPYTER_TOKEN": token,
        "JUPYTER_DATA_DIR": str(folder / "jupyter-data"),
        "JUPYTER_CONFIG_DIR": str(folder / "jupyter-config"),
    }
    arguments = ["--no-browser", f"--port={port}", "--ip=127.0.0.1", *OFFLINE]
    server = subprocess.Popen([*command, *arguments], cwd=folder, env=env, start_new_session=True)
    try:
        deadline = time.monotonic() + timeout
        while True:
            assert server.poll() is None and time.monotonic() < deadline
            with socket.socket() as client:
                if client.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.2)
        yield f"http://127.0.0.1:{port}/?token={token}"
    finally:
        os.killpg(server.pid, signal.SIGTERM)
        server.wait(timeout=60)


class Notebook:
    def __init__(self, page):
        self.page = page

    def wait_for_kernel(self):
        expect(self.page.get_by_text("Beamcell (Rust) | Idle")).to_be_visible()

    def cell(self, containing):
        editors = self.page.locator(".cm-content", has_text=containing)
        return self.page.locator(".jp-CodeCell", has=editors).first

    def menu(self, *path):
        self.page.locator(".lm-MenuBar-item", has_text=path[0]).click()
        for label in path[1:]:
            self.page.locator(".lm-Menu").get_by_text(label, exact=True).click()

    def run(self, containing, replace=None):
        """Runs one cell, after replacing a part of its code, and gives its output area."""
        cell = self.cell(containing)
        editor, prompt = cell.locator(".cm-content"), cell.locator(".jp-InputPrompt")
        editor.click()
        if replace:
            code = "\n".join(editor.locator(".cm-line").all_text_contents())
            self.page.keyboard.press("Control+a")
            self.page.keyboard.insert_text(code.replace(*replace))
        prompt.evaluate(NOTE_THE_START)
        self.page.keyboard.press("Control+Enter")
        expect(prompt).to_have_attribute("data-started", "yes")
        expect(prompt).to_have_text(re.compile(r"\[\d+\]"))
        return cell.locator(".jp-OutputArea")


@contextmanager
def opened(address, width=1200, height=2600):
    """The notebook that JupyterLab opens. It may ask for nothing from any other host."""
    outside = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium(), args=QUIET)
        page = browser.new_page(viewport={"width": width, "height": height})

        def refuse(route):
            outside.append(route.request.url)
            route.abort()

        page.route(lambda url: not url.startswith("http://127.0.0.1:"), refuse)
        page.goto(address)
        notebook = Notebook(page)
        notebook.wait_for_kernel()
        yield notebook
    assert outside == []


def count_words(notebook):
    """Runs the word count example as far as its table, which has pages only with the extension."""
    for cell in ["%%writefile", "read_text", "flat_map_into", "count_per_element"]:
        notebook.run(cell)
    expect(notebook.run("show!(counts")).to_contain_text("1–5 of")
