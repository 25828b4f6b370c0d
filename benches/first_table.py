"""A new user's wait, from an empty virtual environment to the word count's table in JupyterLab."""

import time
from collections.abc import Iterator
from pathlib import Path

import browser
from corpus import Corpus
from report import Row
from stranger import Stranger, build_wheel


def measure(folder: Path, _: Corpus) -> Iterator[Row]:
    wheel = build_wheel(folder)
    yield Row("The wheel", wheel.stat().st_size / 1e6, unit="MB")
    with Stranger() as user:
        started = time.perf_counter()
        user.install(wheel)
        installed = time.perf_counter()
        lab = user.command(user.venv / "bin/beamcell", "lab")
        with browser.serving(lab, user.home, user.env) as url, browser.opened(url) as notebook:
            browser.count_words(notebook)
            shown = time.perf_counter()
    wheel.unlink()
    yield Row("Install it, with JupyterLab", installed - started)
    yield Row("From no environment to the word count's table", shown - started, limit=120)
