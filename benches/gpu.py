"""The GPU notebook on the CPU, without the compile, beside numba's parallel `njit`."""

import json
import math
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from beside_numba_cuda import Floats, contracts, hits_of, price
from conversation import Kernel
from corpus import Corpus
from numba import njit, prange, set_num_threads
from report import Row, run_seconds, side_by_side

THREADS = 2
NOTEBOOK = Path(__file__).parent.parent / "notebooks/examples/use_gpus.ipynb"
# As in the notebook.
SEEDS, SAMPLES_EACH, CALLS = 1 << 16, 1 << 12, 4_000_000
Contestant = Callable[[int], float]


@njit(parallel=True)
def pi_with_numbas_generator() -> float:
    hits = 0
    for _ in prange(SEEDS * SAMPLES_EACH):
        x, y = np.random.random(), np.random.random()
        hits += x * x + y * y <= 1.0
    return 4.0 * hits / SEEDS / SAMPLES_EACH


@njit(parallel=True)
def pi_with_our_generator() -> float:
    hits = 0
    for seed in prange(SEEDS):
        hits += hits_of(seed, SAMPLES_EACH)
    return 4.0 * hits / SEEDS / SAMPLES_EACH


@njit(parallel=True)
def value(calls: Floats) -> float:
    total = 0.0
    for row in prange(len(calls)):
        total += price(calls[row, 0], calls[row, 1], calls[row, 2])
    return total


def compare(
    kernel: Kernel, code: str, work: Callable[[], float], tolerance: float
) -> tuple[float, str, float]:
    expected = work()

    def ours(_: int) -> float:
        kernel.run("ib::clear_cache();")
        seconds, [[result]] = run_seconds(kernel, code)
        assert math.isclose(float(result), expected, rel_tol=tolerance), (result, expected)
        return seconds

    def theirs(_: int) -> float:
        started = time.perf_counter()
        work()
        return time.perf_counter() - started

    our_seconds, their_seconds = side_by_side(7, ours, theirs)
    return our_seconds, "numba", their_seconds


def measure(folder: Path, _: Corpus) -> Iterator[Row]:
    set_num_threads(THREADS)
    calls = contracts(CALLS)
    with Kernel(folder) as kernel:
        kernel.run(f"ib::options().workers({THREADS}).device(gpu::Device::Cpu);")
        for cell in json.loads(NOTEBOOK.read_text())["cells"]:
            if cell["cell_type"] == "code":
                kernel.run("".join(cell["source"]))
        for what, code, work, tolerance, limit in [
            ("Pi from 268 million samples", "estimate", pi_with_numbas_generator, 1e-3, 1),
            (
                "The same, with `gpu::Rng` ported to numba",
                "estimate",
                pi_with_our_generator,
                0.0,
                None,
            ),
            ("4 million option prices", "value", lambda: value(calls), 1e-7, 1),
        ]:
            yield Row(what, *compare(kernel, code, work, tolerance), limit)
