"""Runs `beamcell-gpu-check bench`, then the same work in numba-cuda, and compares the two.

usage: python beside_numba_cuda.py PROGRAM [DIVISOR]

It needs no other file, only `pip install "numba-cuda[cu12]"`, or `[cu13]`. Both sides start with
their input in ordinary host memory, end with the result there, and have compiled their kernels.
numba's random states are made before the clock starts, where the program seeds its own each time.

Each job also has a tuned form in numba-cuda. Pi's has `gpu::Rng`, with its state in registers. The
others' arrays are pinned before the clock starts, and the map goes in parts, on several streams.
"""

import math
import re
import subprocess
import sys
import time
from collections.abc import Callable
from itertools import cycle
from statistics import median
from typing import Any

import numpy as np
from numba import cuda, njit
from numba.cuda.random import create_xoroshiro128p_states, xoroshiro128p_uniform_float32
from numpy.typing import NDArray

# As in runtime/gpu-check/src/bench.rs.
SEEDS, SAMPLES_EACH, OPTIONS, FLOATS = 1 << 20, 1 << 14, 1 << 24, 1 << 28
BLOCK, PARTS, STREAMS = 128, 64, 4
PI_TARGET = 2
Floats = NDArray[np.float64]
Work = Callable[[], float]


@njit
def below(x: float) -> float:
    t = 1.0 / (1.0 + 0.2316419 * abs(x))
    terms = 1.781477937 + t * (-1.821255978 + t * 1.330274429)
    terms = t * (0.319381530 + t * (-0.356563782 + t * terms))
    tail = 0.3989422804014327 * math.exp(-0.5 * x * x) * terms
    return 1.0 - tail if x > 0.0 else tail


@njit
def price(spot: float, strike: float, years: float) -> float:
    rate, deviation = 0.02, 0.3 * math.sqrt(years)
    d = (math.log(spot / strike) + rate * years) / deviation + 0.5 * deviation
    return float(spot * below(d) - strike * math.exp(-rate * years) * below(d - deviation))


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
def hits_of(seed: int, samples: int) -> int:
    hits = 0
    state: tuple[np.uint32, ...] = split_mix(seed, 1) + split_mix(seed, 2)
    for _ in range(samples):
        x, state = uniform(state)
        y, state = uniform(state)
        hits += int(x * x + y * y <= np.float32(1))
    return hits


def contracts(count: int) -> Floats:
    """A row of spot, strike and years for each."""
    i = np.arange(count)
    return np.column_stack([80.0 + i % 41, 70.0 + i % 61, 0.25 + i % 11 / 4.0])


@cuda.jit
def hits_kernel(states: NDArray[np.void], total: NDArray[np.int64]) -> None:
    row, hits = cuda.grid(1), 0
    if row < len(states):
        for _ in range(SAMPLES_EACH):
            x = xoroshiro128p_uniform_float32(states, row)
            y = xoroshiro128p_uniform_float32(states, row)
            if x * x + y * y <= np.float32(1):
                hits += 1
        cuda.atomic.add(total, 0, hits)


@cuda.jit
def seeded_hits_kernel(seeds: int, total: NDArray[np.int64]) -> None:
    seed = cuda.grid(1)
    if seed < seeds:
        cuda.atomic.add(total, 0, hits_of(seed, SAMPLES_EACH))


@cuda.jit
def price_kernel(rows: Floats, sums: Floats) -> None:
    row = cuda.grid(1)
    if row < len(rows):
        cuda.atomic.add(sums, row % len(sums), price(rows[row, 0], rows[row, 1], rows[row, 2]))


@cuda.jit
def halve_kernel(values: NDArray[np.float32]) -> None:
    row = cuda.grid(1)
    if row < len(values):
        values[row] *= np.float32(0.5)


def shape(rows: int) -> tuple[int, int]:
    return math.ceil(rows / BLOCK), BLOCK


def pinned(values: NDArray[Any]) -> NDArray[Any]:
    copy: NDArray[Any] = cuda.pinned_array(values.shape, values.dtype)
    copy[:] = values
    return copy


def pi(divisor: int, is_tuned: bool) -> Work:
    seeds = SEEDS // divisor
    kernel = seeded_hits_kernel if is_tuned else hits_kernel
    source = seeds if is_tuned else create_xoroshiro128p_states(seeds, seed=1)

    def work() -> float:
        total = cuda.to_device(np.zeros(1, np.int64))
        kernel[shape(seeds)](source, total)
        return 4 * int(total.copy_to_host()[0]) / seeds / SAMPLES_EACH

    return work


def options(divisor: int, is_tuned: bool) -> Work:
    rows = contracts(OPTIONS // divisor)
    rows = pinned(rows) if is_tuned else rows

    def work() -> float:
        sums = cuda.to_device(np.zeros(4096))
        price_kernel[shape(len(rows))](cuda.to_device(rows), sums)
        return float(sums.copy_to_host().sum())

    return work


def halve(divisor: int, is_tuned: bool) -> Work:
    values = np.ones(FLOATS // divisor, np.float32)
    halves, count = np.empty_like(values), PARTS if is_tuned else 1
    if is_tuned:
        values, halves = pinned(values), pinned(halves)
    parts = list(zip(np.split(values, count), np.split(halves, count), strict=True))
    rows = len(values) // count
    lanes = [
        (cuda.stream(), cuda.device_array(rows, np.float32)) for _ in range(min(count, STREAMS))
    ]

    def work() -> float:
        for (part, output), (stream, on_device) in zip(parts, cycle(lanes)):
            on_device.copy_to_device(part, stream)
            halve_kernel[(*shape(rows), stream)](on_device)
            on_device.copy_to_host(output, stream)
        cuda.synchronize()
        return len(halves) * 2 * float(halves[-1])

    return work


def median_seconds(work: Work) -> float:
    def seconds() -> float:
        started = time.perf_counter()
        work()
        return time.perf_counter() - started

    return median(seconds() for _ in range(5))


def main(program: str, divisor: int) -> None:
    report = subprocess.check_output([program, "bench", str(divisor)], text=True)
    print(report)
    # Two estimates of pi differ by chance. This is over seven standard deviations.
    chance = 5.3 / math.sqrt(SEEDS // divisor * SAMPLES_EACH)
    jobs = {"pi": (pi, chance), "options": (options, 1e-9), "map": (halve, 0.0)}
    print("| | Beamcell | numba-cuda | Times as fast | Tuned | Times as fast |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, (prepare, tolerance) in jobs.items():
        ((ours, result),) = re.findall(rf"^{name}: (\S+) s, result (\S+)$", report, re.M)
        row = f"| {name} | {ours} s |"
        for is_tuned in [False, True]:
            work = prepare(divisor, is_tuned)
            if not math.isclose(found := work(), float(result), rel_tol=tolerance):
                sys.exit(f"{name} is {result} in Beamcell, and {found} in numba-cuda")
            theirs = median_seconds(work)
            row += f" {theirs:.6f} s | {theirs / float(ours):.2f} |"
        print(row)
    print(f"\nThe target for pi is {PI_TARGET} times the speed of numba-cuda's own generator.")


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 1)
