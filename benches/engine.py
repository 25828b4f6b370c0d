"""The engine, in a cell but without the compile, beside Renoir and DuckDB."""

import os
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import duckdb
from conversation import Kernel
from corpus import WORDS, Corpus
from report import Row, peak_megabytes, run_seconds, side_by_side

THREADS = 2
CLOSURES = "flat_map(|line| line.split_whitespace().map(String::from).collect::<Vec<_>>())"
EMITTER = """flat_map_into(|line, out| {
    for word in line.split_ascii_whitespace() { out.emit(word.to_string()) }
})"""
NUMBERS = "p.create(0..30_000_u64).flat_map(|i| i * 1000..(i + 1) * 1000)"
SUM = sum(range(WORDS))
# Gives the number of keys and the total of their values, so that the result can be checked.
SUMMARY = """
    struct Summary;
    impl CombineFn for Summary {
        type Input = u64;
        type Accumulator = (u64, u64);
        type Output = (u64, u64);
        fn create(&self) -> (u64, u64) { (0, 0) }
        fn add(&self, all: &mut (u64, u64), value: u64) { self.merge(all, (1, value)) }
        fn merge(&self, all: &mut (u64, u64), more: (u64, u64)) {
            *all = (all.0 + more.0, all.1 + more.1)
        }
        fn extract(&self, all: (u64, u64)) -> (u64, u64) { all }
    }
    let p = Pipeline::new();
"""
Contestant = Callable[[int], float]


def beamcell(kernel: Kernel, job: str, expected: tuple[int, int], threads: int) -> Contestant:
    def run(_: int) -> float:
        kernel.run(f"ib::clear_cache(); ib::options().workers({threads});")
        seconds, rows = run_seconds(kernel, f"{job}.map(|it| it.1).combine_globally(Summary)")
        assert rows == [[str(it) for it in expected]]
        return seconds

    return run


def renoir(job: str, path: Path, expected: tuple[int, int]) -> Contestant:
    def run(_: int) -> float:
        command = [os.environ["RENOIR_PEER"], job, str(THREADS), str(path)]
        seconds, *result = subprocess.check_output(command, text=True).split()
        assert tuple(map(int, result)) == expected
        return float(seconds)

    return run


def duck(corpus: Corpus) -> Contestant:
    def run(_: int) -> float:
        query = """
            SELECT count(*), sum(n) FROM (
                SELECT word, count(*) AS n FROM (
                    SELECT unnest(string_split(line, ' ')) AS word
                    FROM read_csv(?, columns = {'line': 'VARCHAR'}, auto_detect = false,
                        header = false, delim = '\x01', quote = ''))
                GROUP BY word)
        """
        with duckdb.connect(config={"threads": THREADS}) as connection:
            started = time.perf_counter()
            rows = connection.execute(query, [str(corpus.path)]).fetchall()
            assert rows == [(corpus.distinct, WORDS)]
            return time.perf_counter() - started

    return run


def measure(folder: Path, corpus: Corpus) -> Iterator[Row]:
    counted = (corpus.distinct, WORDS)
    with Kernel(folder) as kernel:
        kernel.run(SUMMARY)

        def count(split: str, threads: int) -> Contestant:
            job = f'p.read_text("{corpus.path}").{split}.count_per_element()'
            return beamcell(kernel, job, counted, threads)

        two, one, theirs = side_by_side(
            5, count(CLOSURES, THREADS), count(CLOSURES, 1), renoir("words", corpus.path, counted)
        )
        yield Row("30 million words, `flat_map`", two, "Renoir", theirs, 1 / 2)
        yield Row("The same on two threads", two, "one thread", one, 1 / 1.7)
        ours, theirs = side_by_side(5, count(EMITTER, THREADS), duck(corpus))
        yield Row("30 million words, `flat_map_into`", ours, "DuckDB", theirs, 1)

        for what, job, key, keys in [
            ("10 million keys", "many keys", "x * 2_654_435_761 % 10_000_000", 10_000_000),
            ("one hot key", "hot key", "if x % 100 == 0 { x % 1009 } else { 7 }", 1009),
        ]:
            ours, theirs = side_by_side(
                5,
                beamcell(kernel, f"{NUMBERS}.map(|x| ({key}, x)).sum_per_key()", (keys, SUM), 2),
                renoir(job, corpus.path, (keys, SUM)),
            )
            yield Row(f"Sum of 30 million numbers by key, {what}", ours, "Renoir", theirs, 1 / 2)

    (folder / "ten").mkdir()
    for copy in range(10):
        (folder / f"ten/{copy}.txt").hardlink_to(corpus.path)
    with Kernel(folder) as kernel:
        kernel.run(
            f'let lines = Pipeline::new().read_text("ten/*"); ib::options().workers({THREADS});'
        )
        kernel.run(f"let words = lines.{CLOSURES}; let counts = words.count_per_element();")
        most, word = corpus.top
        seconds, rows = run_seconds(kernel, f'counts.filter(|it| it.0 == "{word}")')
        assert rows == [[word, str(10 * most)]]
        yield Row("300 million words", seconds)
        yield Row("Peak memory for those", peak_megabytes(kernel), limit=300, unit="MB")
