"""The side-by-side table."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median

import psutil
from conversation import Kernel


@dataclass
class Row:
    what: str
    ours: float
    peer: str = ""
    theirs: float | None = None
    # The most that ours may be, as a fraction of theirs, or in `unit` if there is no peer.
    limit: float | None = None
    unit: str = "s"

    def __str__(self) -> str:
        def figure(value: float) -> str:
            return f"{value:.3g} {self.unit}" if value < 1000 else f"{value:,.0f} {self.unit}"

        def ratio(fraction: float) -> str:
            return (
                f"{float(f'{1 / fraction:.3g}'):g}x faster"
                if fraction < 1
                else f"{fraction:.3g}x the time"
            )

        measured = self.ours / self.theirs if self.theirs else self.ours
        describe = ratio if self.theirs else figure
        verdict = "" if self.limit is None else "met" if measured <= self.limit else "**missed**"
        cells = [
            self.what,
            figure(self.ours),
            f"{self.peer} {figure(self.theirs)}" if self.theirs else "",
            ratio(measured) if self.theirs else "",
            "" if self.limit is None else f"{describe(self.limit)}: {verdict}",
        ]
        return f"| {' | '.join(cells)} |"


HEADER = "| | Beamcell | Beside | Ratio | Target |\n|---|--:|--:|--:|---|"


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def side_by_side(rounds: int, *contestants: Callable[[int], float]) -> list[float]:
    """Each one's median. They take turns, so that a slow spell of the machine falls on all."""
    times = [[contestant(turn) for contestant in contestants] for turn in range(rounds)]
    return [median(column) for column in zip(*times, strict=True)]


def run_seconds(kernel: Kernel, code: str) -> tuple[float, list[list[str]]]:
    """How long the cell ran, without its compile, and the rows of its table."""
    reply = kernel.run(f"%%time\n{code}")
    return float(reply.stdout.split("run ")[-1].split(" s")[0]), reply.table.rows


def host(kernel: Kernel) -> psutil.Process:
    return psutil.Process(int(kernel.run("std::process::id()").result or ""))


def peak_megabytes(kernel: Kernel) -> float:
    with open(f"/proc/{host(kernel).pid}/status") as status:
        return int(status.read().split("VmHWM:")[1].split()[0]) / 1000
