"""The GPU notebook on the CPU, without the compile, beside numba's parallel `njit`."""

import json
import math
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from beside_numba_cuda import Floats, contracts, price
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


@njit
def split_mix(seed: int, draw: int) -> tuple[np.uint32, np.uint32]:
    z = np.uint64(seed) + np.uint64(draw) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ z >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ z >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    z ^= z >> np.uint64(31)
    return np.uint32(z), np.uint32(z >> np.uint64(32))


@njit
def rotated(bits: np.uint32, by: int) -> np.uint32:
    return np.uint32(bits << np.uint32(by) | bits >> np.uint32(32 - by))


@njit
def uniform(state: tuple[np.uint32, ...]) -> tuple[np.float32, tuple[np.uint32, ...]]:
    """`gpu::Rng::f32`, with the next state. numba widens each result, unless it is cast back."""
    a, b, c, d = state
    ac, bd = np.uint32(a ^ c), np.uint32(b ^ d)
    bits = np.uint32(rotated(np.uint32(a + d), 7) + a)
    state = np.uint32(a ^ bd), np.uint32(b ^ ac), np.uint32(ac ^ b << 9), rotated(bd, 11)
    return np.float32(bits >> 8) * np.float32(2**-24), state


@njit
def hits_of(seed: int) -> int:
    hits = 0
    state: tuple[np.uint32, ...] = split_mix(seed, 1) + split_mix(seed, 2)
    for _ in range(SAMPLES_EACH):
        x, state = uniform(state)
        y, state = uniform(state)
        hits += int(x * x + y * y <= np.float32(1))
    return hits


@njit(parallel=True)
def pi_with_our_generator() -> float:
    hits = 0
    for seed in prange(SEEDS):
        hits += hits_of(seed)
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
