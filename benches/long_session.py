"""A long session: how cells slow down, what grows, and how soon an interrupt takes hold."""

import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import psutil
from cells import count_in_rust
from conversation import Kernel
from corpus import Corpus
from report import Row, host, side_by_side

RUNS = 500


def footprint(kernel: Kernel) -> tuple[float, float]:
    """Megabytes of memory in both processes, and of disk, with unlinked libraries."""
    child = host(kernel)
    memory = sum(it.memory_info().rss for it in [child, psutil.Process(child.ppid())])
    folder = Path(child.cmdline()[-1])
    files = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    unlinked = sum(it.size for it in child.memory_maps() if "libcode_" in it.path)
    return memory / 1e6, (files + unlinked) / 1e6


def interrupt_seconds(kernel: Kernel, code: str) -> float:
    request = kernel.send(code)
    time.sleep(1)
    started = time.perf_counter()
    kernel.manager.interrupt_kernel()
    assert kernel.wait(request).content["ename"] == "Interrupted"
    return time.perf_counter() - started


def measure(folder: Path, _: Corpus) -> Iterator[Row]:
    (folder / "tiny.txt").write_text("to be or\nnot to be\n")
    with Kernel(folder) as kernel:
        count_in_rust(kernel, 0)
        memory, disk = footprint(kernel)
        for turn in range(RUNS):
            if turn % 2:
                count_in_rust(kernel, turn)
            else:
                kernel.run(f"let n{turn} = counts.map(|it| it.1 + {turn}); n{turn}", f"cell{turn}")
        # A new kernel is the start, measured at the same time so that the machine is the same.
        with Kernel(folder) as new:
            late, early = side_by_side(
                15, lambda turn: count_in_rust(kernel, turn), lambda turn: count_in_rust(new, turn)
            )
        yield Row(f"A cell after {RUNS} runs", late, "a new kernel", early, 1.25)
        grown = footprint(kernel)
        yield Row(f"Memory added by {RUNS} runs", grown[0] - memory, unit="MB")
        yield Row(f"Disk added by {RUNS} runs", grown[1] - disk, unit="MB")

        for what, code in [
            ("a compile", "#[allow(long_running_const_eval)] const N: u64 = loop {}; N"),
            ("a pipeline", "p.create([1]).flat_map(|_| 0_u64..).count_globally()"),
            ("`loop {}`", "loop {}"),
        ]:
            seconds = median(interrupt_seconds(kernel, code) for _ in range(3))
            yield Row(f"Interrupt {what}", seconds, limit=1)
