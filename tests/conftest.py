"""The fixtures of every test: kernels and brokers, and skipping for want of a tool."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from conversation import Kernel
from services.kafka import Broker
from services.pubsub import PubSubFake

WORD_COUNT = {
    "read": 'let p = Pipeline::new();\nlet lines = p.read_text("*.txt");',
    "split": "let words = lines.flat_map(|line| "
    "line.split_whitespace().map(String::from).collect::<Vec<_>>());",
    "count": "let counts = words.count_per_element();",
}
REPOSITORY = Path(__file__).parent.parent


def compile_seconds(reply):
    """From a cell that starts with %%time."""
    return float(re.search(r"compile ([\d.]+) s", reply.stdout)[1])


def libraries():
    report = subprocess.run(["beamcell", "doctor"], capture_output=True, text=True).stdout
    return Path(report.split("the pipeline library: ")[1].split("\n")[0])


def skip_if_missing(reason):
    """Skips the test if there is a reason to, or fails it where every tool must be present."""
    if reason:
        (pytest.fail if os.environ.get("BEAMCELL_REQUIRE_TOOLS") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def kafka():
    """Shared: a test uses topics of its own, and starts the broker again if it stops it."""
    skip_if_missing(Broker.missing())
    with Broker() as broker:
        yield broker


@pytest.fixture(scope="session")
def pubsub():
    """Shared: a test uses a project of its own."""
    skip_if_missing(PubSubFake.missing())
    with PubSubFake() as fake:
        yield fake


@pytest.fixture
def kernel(tmp_path):
    with Kernel(tmp_path) as started:
        yield started


@pytest.fixture
def counted(kernel):
    """A kernel that has run the word count's three cells on `a.txt`."""
    (kernel.folder / "a.txt").write_text("The cat\nthe end\n")
    for cell, code in WORD_COUNT.items():
        kernel.run(code, cell)
    return kernel
