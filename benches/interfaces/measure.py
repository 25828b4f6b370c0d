"""Each feature through each interface, at three sizes, beside the faster of DuckDB and polars."""

import math
import re
import shutil
import subprocess
from collections import defaultdict
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from statistics import median

import polars as pl
from building import HEAVY, build_beside_kernel
from conversation import Kernel
from corpus import Corpus
from exporting import export, save
from inspecting import Inspector, by
from report import seconds

from . import orders
from .jobs import ACTIONS, CHECK, QUERIES, SETUP, Action, Query
from .peers import Peers, Work

SIZES = [1_000, 500_000, 5_000_000]
ROUNDS = 3
INTERFACES = ["Rust cell", "SQL cell", "Program", "Program's SQL", "Inspector"]


class Times:
    """Each round's seconds, by job, by interface or peer, and by size."""

    def __init__(self) -> None:
        self.all: dict[str, dict[str, dict[int, list[float]]]] = defaultdict(
            lambda: defaultdict(lambda: defaultdict(list))
        )

    def note(self, job: str, who: str, size: int, took: float) -> None:
        self.all[job][who][size].append(took)

    def note_peers(self, job: str, size: int, works: dict[str, Work]) -> None:
        for peer, work in works.items():
            self.note(job, peer, size, seconds(work))

    def lines(self) -> Iterator[str]:
        def millis(times: list[float]) -> str:
            rounded = float(f"{median(times) * 1000:.2g}")
            return f"{rounded:,.0f}" if rounded >= 1 else "<1"

        yield f"\n| Milliseconds | Compile | {' | '.join(INTERFACES)} | Beside |"
        yield "|---|" + "--:|" * (len(INTERFACES) + 2)
        for job, by_whom in self.all.items():
            peers = [it for it in ["DuckDB", "polars"] if SIZES[-1] in by_whom[it]]
            best = min(peers, key=lambda it: median(by_whom[it][SIZES[-1]]))
            compiles = [it for times in by_whom["compile"].values() for it in times]
            *ours, theirs = (
                " / ".join(map(millis, by_whom[who].values())) for who in [*INTERFACES, best]
            )
            cells = [job, millis(compiles) if compiles else "", *ours, f"{best} {theirs}"]
            yield f"| {' | '.join(cells)} |"


def rust_cell(query: Query, turn: int = 0) -> str:
    # A new name makes a new step, which is not cached.
    return f'%%time\nlet result = {query.rust}.named("turn {turn}");\nshow!(result);'


def sql_cell(query: Query) -> str:
    return f"%%time\n%%beam_sql -o result\n{query.sql}"


class Trial:
    """All the jobs at one size."""

    def __init__(self, kernel: Kernel, size: int, times: Times) -> None:
        self.kernel, self.size, self.times = kernel, size, times
        self.peers, self.turns = Peers(kernel.folder), count()
        self.answers = {query.what: self.peers.answer(query) for query in QUERIES}
        kernel.run(SETUP)

    def cell(self, job: str, who: str, code: str) -> str:
        """Notes the compile apart from the rest, and gives what the cell printed."""
        reply = self.kernel.run(code, "job")
        assert all("cached" not in it.caption for it in reply.tables), job
        compiling = float(reply.stdout.split("compile ")[-1].split(" s")[0])
        self.times.note(job, who, self.size, reply.seconds - compiling)
        if compiling:
            self.times.note(job, "compile", self.size, compiling)
        return reply.stdout

    def check(self, query: Query) -> None:
        ((rows, total),) = self.kernel.run(f"%%beam_sql\n{CHECK}", "check").table.rows
        expected = self.answers[query.what]
        assert int(rows) == expected[0], (query.what, rows, expected)
        assert math.isclose(float(total), expected[1], rel_tol=query.tolerance), query.what

    def query(self, query: Query) -> None:
        works = self.peers.querying(query)
        for _ in range(ROUNDS):
            self.cell(query.what, "Rust cell", rust_cell(query, next(self.turns)))
            self.check(query)
            if query.sql:
                self.cell(query.what, "SQL cell", sql_cell(query))
                self.check(query)
            self.times.note_peers(query.what, self.size, works)

    def action(self, action: Action) -> None:
        for _ in range(ROUNDS):
            printed = self.cell(action.what, "Rust cell", f"%%time\n{action.rust}")
            if action.format:
                written = getattr(pl, f"scan_{action.format}")(self.kernel.folder / "out/orders*")
                assert written.select("id").collect().equals(self.peers.frame.select("id"))
                shutil.rmtree(self.kernel.folder / "out")
            else:
                assert printed.startswith(f"{self.size} rows")
            self.times.note_peers(action.what, self.size, self.peers.acting(action))

    def inspector(self, turn: int) -> None:
        """The collection is new, so its sort also makes the columns."""
        code = f"let seen = orders.filter(|o| o.id != -1 - {turn}); ib::compute(seen).wait()?;"
        self.kernel.run(code, "job")
        view, order = Inspector(self.kernel).view("seen"), by("customer", True)
        views: dict[str, Work] = {
            "a page": lambda: view.page(self.size // 2),
            "a sort": lambda: view.page(sort=order),
            "a search": lambda: view.page(search="CAF"),
            "the overview": view.overview,
            "a chart": lambda: view.chart(x="price", y="quantity", colour="country"),
        }
        for what, theirs in self.peers.inspecting().items():
            self.times.note(f"Inspect: {what}", "Inspector", self.size, seconds(views[what]))
            self.times.note_peers(f"Inspect: {what}", self.size, {"polars": theirs})
        assert view.column(2, sort=order)[0] == self.peers.frame["customer"].max()

    def program(self, command: list[str]) -> None:
        for _ in range(ROUNDS):
            printed = subprocess.check_output(command, cwd=self.kernel.folder, text=True)
            parts = re.findall(r"(.*?)Wall time: ([\d.]+) s\n", printed, re.S)
            for (job, who, _), (text, took) in zip(program_cells(), parts, strict=True):
                if job in self.answers:
                    assert f" {self.answers[job][0]:,} row" in text.splitlines()[0], (job, text)
                self.times.note(job, who, self.size, float(took))
            shutil.rmtree(self.kernel.folder / "out")


def program_cells() -> Iterator[tuple[str, str, str]]:
    for query in QUERIES:
        yield query.what, "Program", rust_cell(query)
        if query.sql:
            yield query.what, "Program's SQL", sql_cell(query)
    for action in ACTIONS:
        yield action.what, "Program", f"%%time\n{action.rust}"


def build_program(folder: Path) -> list[str]:
    notebook = save(folder / "features.ipynb", SETUP, *(code for _, _, code in program_cells()))
    project = export(notebook, folder / "features", *(f"--with={it}" for it in HEAVY))
    return list(build_beside_kernel(project))


def measure(folder: Path, _: Corpus) -> Iterator[str]:
    command, times, data = build_program(folder), Times(), folder / "orders"
    for size in SIZES:
        orders.write(data, size)
        with Kernel(data) as kernel:
            trial = Trial(kernel, size, times)
            for query in QUERIES:
                trial.query(query)
            for action in ACTIONS:
                trial.action(action)
            for turn in range(ROUNDS):
                trial.inspector(turn)
        trial.program(command)
        shutil.rmtree(data)
    yield from times.lines()
