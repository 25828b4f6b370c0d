"""Nexmark, in a cell but without the compile, beside Renoir and Python's Beam."""

import os
import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import geometric_mean

from conversation import Kernel
from corpus import Corpus
from report import Row, side_by_side

from . import model, python_beam

EVENTS = 20_000_000
PYTHON_EVENTS = 200_000
THREADS = 2
# Renoir's sessions go by the wall clock, so it cannot express query 11. Its other windows start at
# each key's first element, so there its answers differ.
KEYED, WINDOWED = [3, 4, 6, 8], [5, 7]
TIMER = f"""
    ib::options().workers({THREADS});
    fn timed(number: u32, count: u64) -> beamcell::Result<()> {{
        ib::clear_cache();
        let started = std::time::Instant::now();
        let sum = query(number, events(count)).map(checksum)
            .window_into(Window::global()).sum_globally().to_vec()?[0];
        println!("{{}} {{sum}}", started.elapsed().as_secs_f64());
        Ok(())
    }}
"""


def measure(folder: Path, _: Corpus) -> Iterator[Row]:
    sums: dict[int, set[str]] = {}

    def ours(number: int, count: int, _: int) -> float:
        seconds, total = kernel.run(f"timed({number}, {count})?;").stdout.split()
        sums.setdefault(number, set()).add(total)
        return float(seconds)

    def renoir(number: int, _: int) -> float:
        command = [os.environ["RENOIR_PEER"], f"q{number}", str(THREADS), str(EVENTS)]
        seconds, _rows, total = subprocess.check_output(command, text=True).split()
        if number not in WINDOWED:
            sums[number].add(total)
        return float(seconds)

    def python(number: int, _: int) -> float:
        seconds, rows = python_beam.run(number, PYTHON_EVENTS)
        sums[number].add(str(model.checksum(rows)))
        return seconds

    with Kernel(folder) as kernel:
        kernel.run(model.CELL + TIMER)
        times = {}
        for number in model.QUERIES[:-1]:
            mine, theirs = side_by_side(3, partial(ours, number, EVENTS), partial(renoir, number))
            assert len(sums.pop(number)) == 1
            times[number] = mine, theirs
            yield Row(f"Query {number}, 20 million events", mine, "Renoir", theirs, 1)
        means = map(geometric_mean, zip(*(times[it] for it in KEYED + WINDOWED), strict=True))
        yield Row("Queries 3 to 8, geometric mean", next(means), "Renoir", next(means), 1 / 2)
        for number in model.QUERIES:
            (mine,) = side_by_side(3, partial(ours, number, PYTHON_EVENTS))
            theirs = python(number, 0)
            assert len(sums.pop(number)) == 1, number
            yield Row(f"Query {number}, 200,000 events", mine, "Python", theirs, 1 / 50)
