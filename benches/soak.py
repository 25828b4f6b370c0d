"""A soak: 100,000 events a second, with edits, interrupts and an inspector open.

Each round edits a step, follows the counts with `show!` and interrupts that. Every so often the
recording is stopped, checked whole, cleared and started again, which bounds the disk. It exits
with 1 unless the stream kept its rate, memory stayed level and every row was right.
"""

import argparse
import copy
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from threading import Event
from typing import Any
from uuid import uuid4

import psutil
from conversation import Kernel, Message, Table
from inspecting import Inspector, View
from report import host
from soak_counts import GROUPINGS, RATE, SOURCE, Checker, Row, keying

# In seconds: the longest recording, and how long a round follows the stream.
RECORDING, ROUND = 300, 10
# In seconds, as the extension has them.
OUTLINE_EVERY, DATA_EVERY = 0.4, 0.25
# What the inspector has open, in turns.
WATCHED = ["sums", "keyed", "counts"]
# Level memory grows by no more than this share, or these megabytes if that is more.
SHARE, MEGABYTES = 0.1, 25


def rows_of(page: Any) -> list[Row]:
    names = [column["name"] for column in page["columns"]]
    return [dict(zip(names, row["cells"], strict=True)) for row in page["rows"]]


@dataclass
class Stretch:
    """One recording. Memory is sampled each second, in megabytes."""

    events: int
    seconds: float
    disk: float
    memory: dict[str, list[float]]

    def __str__(self) -> str:
        memory = (f"{median(it):.0f} ({max(it):.0f})" for it in self.memory.values())
        figures = [f"{self.events:,}", f"{self.events / self.seconds:,.0f}", f"{self.disk:.0f}"]
        return f"| {' | '.join([*figures, *memory])} |"


class Soak:
    def __init__(self, kernel: Kernel, seconds: float) -> None:
        self.kernel, self.over = kernel, Event()
        # Six recordings or more, so that there is a trend to see.
        self.recordings = max(6, round(seconds / RECORDING))
        self.length = seconds / self.recordings
        self.edit = self.interrupts = 0
        self.shown, self.inspected, self.recorded = Checker(), Checker(), Checker()
        kernel.run('ib::options().cache_root("recordings").recording_duration("1h")?;')
        kernel.run(SOURCE, "source")
        kernel.run(keying(0), "keying")
        kernel.run(GROUPINGS, "groupings")
        child = host(kernel)
        self.processes = {"kernel": psutil.Process(child.ppid()), "host": child}
        self.samples: dict[str, list[float]] = {name: [] for name in self.processes}

    def run(self) -> Iterator[Stretch]:
        with ThreadPoolExecutor() as pool:
            helpers = [pool.submit(self.sample), pool.submit(self.watch)]
            try:
                for _ in range(self.recordings):
                    yield self.record()
                    if any(it.done() for it in helpers):
                        break
            finally:
                self.over.set()
            for helper in helpers:
                helper.result()

    def record(self) -> Stretch:
        self.kernel.run("ib::recordings::record(p)?;", "control")
        end = time.monotonic() + self.length
        while (left := end - time.monotonic()) > 0:
            self.kernel.run(keying(self.edit + 1), "keying")
            self.edit += 1
            self.follow(min(left, ROUND))
        self.kernel.run("ib::recordings::stop(p)?;", "control")
        inspector = Inspector(self.kernel)
        recording = inspector.pipelines()[0]["recording"]
        for name in ["counts", "sums"]:
            rows = self.all_rows(inspector.view(name, windowInfo=True))
            self.recorded.whole(name, rows, self.edit, recording["elements"])
        self.kernel.run("ib::recordings::clear(p)?;", "control")
        memory, self.samples = self.samples, {name: [] for name in self.processes}
        return Stretch(
            recording["elements"], recording["seconds"], recording["bytes"] / 1e6, memory
        )

    def follow(self, seconds: float) -> None:
        """Checks each update of a live table, and interrupts at the first that is late enough."""
        deadline: float | None = time.monotonic() + seconds

        def seen(message: Message) -> None:
            nonlocal deadline
            page = message["content"].get("data", {}).get("text/html", "")
            if "<table" in page:
                table = Table.from_html(page)
                for cells in table.rows:
                    row = dict(zip(table.names, cells, strict=True))
                    self.shown.row("counts", row, range(self.edit, self.edit + 1))
                if table.rows and deadline and time.monotonic() > deadline:
                    deadline = None
                    self.kernel.manager.interrupt_kernel()

        request = self.kernel.send("show!(counts, include_window_info = true);", "show")
        reply = self.kernel.wait(request, seen=seen)
        was_interrupted = reply.content.get("ename", "Interrupted") == "Interrupted"
        assert deadline is None and was_interrupted, f"`show!` ended by itself: {reply.error}"
        self.interrupts += 1

    @staticmethod
    def all_rows(view: View) -> list[Row]:
        deadline = time.monotonic() + 300
        while (page := view.page(limit=1000)) is None or view.status["state"] != "ready":
            assert view.status["state"] == "live" and time.monotonic() < deadline, view.status
            time.sleep(DATA_EVERY)
        rest = (view.page(offset, 1000) for offset in range(1000, page["total"], 1000))
        return [row for it in [page, *rest] for row in rows_of(it)]

    def sample(self) -> None:
        while not self.over.wait(1):
            for name, process in self.processes.items():
                self.samples[name].append(process.memory_info().rss / 1e6)

    def watch(self) -> None:
        """Polls as the extension does, on a connection of its own, which no cell holds up."""
        other = copy.copy(self.kernel)
        other.client = self.kernel.manager.client()
        other.client.session.session = uuid4().hex
        other.client.start_channels()
        try:
            other.client.wait_for_ready(timeout=60)
            self.poll(Inspector(other))
        finally:
            other.client.stop_channels()

    def poll(self, inspector: Inspector) -> None:
        process, viewer, outlined = inspector.ask("process"), uuid4().hex, 0.0
        form = {"form": "page", "offset": None, "limit": 100}
        while True:
            started = time.monotonic()
            if started > outlined + OUTLINE_EVERY:
                edit, steps, outlined = self.edit, inspector.steps(), started
            name = WATCHED[edit % len(WATCHED)]
            subject = {"process": process, "step": steps[name]["id"], "viewer": viewer}
            answer = inspector.ask(
                "data", subject=subject | {"windowInfo": True}, narrowing={}, **{"as": form}
            )
            status, page = answer["status"], answer["content"]
            self.inspected.expect(status["state"] != "failed", f"{name}: {status['detail']}")
            # Windows that were cut short are checked with the whole recording.
            if page and (name == "keyed" or page["cutShortFrom"] is None):
                for row in rows_of(page):
                    self.inspected.row(name, row, range(edit, self.edit + 2))
            if self.over.wait(max(DATA_EVERY, 4 * (time.monotonic() - started))):
                return


def verdicts(soak: Soak, stretches: list[Stretch]) -> Iterator[tuple[bool, str]]:
    slowest = min(it.events / it.seconds for it in stretches)
    yield slowest >= 0.98 * RATE, f"The slowest recording took {slowest:,.0f} events a second"
    for name in soak.processes:
        # The first recording is the warm-up.
        early, late = (
            median(sample for it in part for sample in it.memory[name])
            for part in (stretches[1:3], stretches[-2:])
        )
        is_level = late - early <= max(SHARE * early, MEGABYTES)
        yield is_level, f"The {name}'s memory went from {early:.0f} MB to {late:.0f} MB"
    for checker, where in [
        (soak.shown, "in live tables"),
        (soak.inspected, "in the inspector"),
        (soak.recorded, "of whole recordings"),
    ]:
        text = f"{len(checker.mistakes)} mistakes in {checker.checked:,} rows {where}"
        is_right = checker.checked > 0 and not checker.mistakes
        yield is_right, "\n    ".join([text, *checker.mistakes[:5]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("minutes", type=float, nargs="?", default=60, help="1 or more; default 60")
    minutes = parser.parse_args().minutes
    if not 1 <= minutes < float("inf"):
        parser.error("a soak lasts a minute or more")
    with tempfile.TemporaryDirectory() as folder, Kernel(Path(folder)) as kernel:
        soak, stretches = Soak(kernel, minutes * 60), []
        print("| Events | A second | Disk, MB | Kernel, MB (peak) | Host, MB (peak) |")
        print("|--:|--:|--:|--:|--:|", flush=True)
        for stretch in soak.run():
            stretches.append(stretch)
            print(stretch, flush=True)
    print(f"\n{soak.edit} edits and {soak.interrupts} interrupts in {minutes:g} minutes")
    results = list(verdicts(soak, stretches))
    for passed, text in results:
        print(f"{'ok    ' if passed else 'FAILED'} {text}")
    sys.exit(not all(passed for passed, _ in results))


if __name__ == "__main__":
    main()
