"""From request to table through a Jupyter client, beside Python's Interactive Beam."""

import os
import time
from collections.abc import Iterator
from pathlib import Path

from conversation import Kernel
from corpus import WORDS, Corpus
from report import Row, side_by_side

PYTHON = "Python"
# Without FnApiRunner, Beam would download Prism.
PYTHON_START = """
import apache_beam as beam
import apache_beam.runners.interactive.interactive_beam as ib
from apache_beam.runners.interactive.interactive_runner import InteractiveRunner
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
def pipeline():
    return beam.Pipeline(InteractiveRunner(underlying_runner=FnApiRunner()))
"""
PYTHON_COUNT = """
p = pipeline()
counts = (p | beam.io.ReadFromText("{path}")
    | beam.FlatMap(lambda line: [w for w in line.split() if len(w) < {limit}])
    | beam.combiners.Count.PerElement())
ib.show(counts)
"""
RUST_COUNT = """
let p = Pipeline::new();
let counts = p.read_text("{path}")
    .flat_map(|line| line.split_whitespace().filter(|w| w.len() < {limit}).map(String::from).collect::<Vec<_>>())
    .count_per_element();
show!(counts);
"""  # noqa: E501
TINY = {"to": 2, "be": 2, "or": 1, "not": 1}


def python_kernel(folder: Path) -> Kernel:
    kernel = Kernel(folder, "python3", env=os.environ | {"NO_GCE_CHECK": "true"})
    kernel.run(PYTHON_START)
    return kernel


def count_in_rust(kernel: Kernel, turn: int) -> float:
    reply = kernel.run(RUST_COUNT.format(path="tiny.txt", limit=50 + turn), "count")
    assert reply.table.pairs == {word: str(count) for word, count in TINY.items()}
    assert "cached" not in reply.table.caption
    return reply.seconds


def count_in_python(kernel: Kernel, turn: int) -> float:
    seconds = kernel.run(PYTHON_COUNT.format(path="tiny.txt", limit=50 + turn), "count").seconds
    kernel.run(f"assert dict(ib.collect(counts).values) == {TINY}")
    return seconds


def first_table(folder: Path, language: str) -> float:
    started = time.perf_counter()
    with python_kernel(folder) if language == PYTHON else Kernel(folder) as kernel:
        ready = time.perf_counter() - started
        return ready + (count_in_python if language == PYTHON else count_in_rust)(kernel, 0)


def fill(rust: Kernel, python: Kernel) -> None:
    """Adds 20 structs and 100 variables, each in the language's own way."""
    for n in range(20):
        derive = "#[derive(Clone, Debug, Serialize, Deserialize)]"
        lets = [f"let v{n}_{i} = S{n} {{ id: {i}, name: String::new() }};" for i in range(5)]
        rust.run(f"{derive} struct S{n} {{ id: u64, name: String }} {''.join(lets)}", f"fill{n}")
        assignments = "".join(f"\nv{n}_{i} = S{n}({i}, '')" for i in range(5))
        python.run(f"import typing\nclass S{n}(typing.NamedTuple): id: int; name: str{assignments}")


def measure(folder: Path, corpus: Corpus) -> Iterator[Row]:
    (folder / "tiny.txt").write_text("to be or\nnot to be\n")
    ours, theirs = side_by_side(
        3, lambda _: first_table(folder, "Rust"), lambda _: first_table(folder, PYTHON)
    )
    yield Row("Kernel start to first table", ours, PYTHON, theirs, 1.25)

    with Kernel(folder) as rust, python_kernel(folder) as python:
        edits = (lambda turn: count_in_rust(rust, turn), lambda turn: count_in_python(python, turn))
        ours, theirs = side_by_side(9, *edits)
        yield Row("Edit a word-count cell, to the table", ours, PYTHON, theirs, 0.5)

        def show_cached(_: int) -> float:
            reply = rust.run("%%time\nshow!(counts);")
            assert reply.table.caption.endswith("(cached)") and "compile 0.000 s" in reply.stdout
            return reply.seconds

        ours, theirs = side_by_side(9, show_cached, lambda _: python.run("ib.show(counts)").seconds)
        yield Row("`show!` of a cached variable", ours, PYTHON, theirs, 0.25)

        fill(rust, python)
        ours, theirs = side_by_side(9, *edits)
        yield Row("The same edit, with 20 structs and 100 variables", ours, PYTHON, theirs, 0.7)

        def count_all(turn: int) -> float:
            reply = rust.run(RUST_COUNT.format(path=corpus.path, limit=50 + turn), "count")
            assert reply.table.caption == f"counts: first 20 of {corpus.distinct:,} rows"
            assert rust.run("counts.map(|it| it.1).sum_globally()").table.values == [str(WORDS)]
            return reply.seconds

        (ours,) = side_by_side(3, count_all)
        theirs = python.run(PYTHON_COUNT.format(path=corpus.path, limit=50)).seconds
        python.run(f"assert ib.collect(counts)[1].sum() == {WORDS}")
        yield Row("30 million words, the cell with its compile", ours, PYTHON, theirs, 1 / 25)
