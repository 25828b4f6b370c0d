"""Word count on one Flink with two task managers, beside Python's SDK."""

from collections.abc import Iterator
from pathlib import Path

import flink_python
from conversation import Kernel
from corpus import Corpus
from report import Row, side_by_side

SLOTS = 2
ROUNDS = 3


def check(folder: Path, prefix: str, text: Corpus) -> None:
    lines = [it for path in folder.glob(f"{prefix}-*") for it in path.read_text().splitlines()]
    assert len(lines) == text.distinct and f"{text.top[1]}: {text.top[0]}" in lines


def measure(folder: Path, text: Corpus) -> Iterator[Row]:
    with Kernel(folder) as kernel:
        endpoint = kernel.run(f"""
            let cluster = ib::clusters::local().task_managers({SLOTS}).slots(1).start()?;
            print!("{{}}", cluster.job_endpoint()?);""").stdout

        def ours(turn: int) -> float:
            reply = kernel.run(f"""
                let p = Pipeline::new();
                p.read_text("{text.path.name}")
                    .flat_map(|line| line.split_whitespace().map(String::from).collect::<Vec<_>>())
                    .count_per_element()
                    .map(|(word, count)| format!("{{word}}: {{count}}"))
                    .write_text("flink/ours{turn}");
                p.run_on(cluster.runner().parallelism({SLOTS}))?;""")
            check(folder, f"flink/ours{turn}", text)
            return reply.seconds

        def python(turn: int) -> float:
            seconds = flink_python.run(endpoint, {}, text.path, folder / f"flink/py{turn}", SLOTS)
            check(folder, f"flink/py{turn}", text)
            return seconds

        own, theirs = side_by_side(ROUNDS, ours, python)
    yield Row("Count 30 million words on Flink, the whole cell", own, "Python's SDK", theirs, 0.5)
