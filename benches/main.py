"""Prints the side-by-side table. Arguments name the groups to run, and the default is all."""

import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import cells
import corpus
import engine
import first_table
import flink
import gpu
import inspector
import long_session
import sql
import streams
import tables
from interfaces.measure import measure as measure_interfaces
from nexmark.measure import measure as measure_nexmark
from report import HEADER

GROUPS: dict[str, Callable[[Path, corpus.Corpus], Iterator[object]]] = {
    "cells": cells.measure,
    "engine": engine.measure,
    "nexmark": measure_nexmark,
    "tables": tables.measure,
    "gpu": gpu.measure,
    "streams": streams.measure,
    "sql": sql.measure,
    "inspector": inspector.measure,
    "wheel": first_table.measure,
    "flink": flink.measure,
    "session": long_session.measure,
    # Its table has other columns, so it comes last.
    "interfaces": measure_interfaces,
}


def main(names: list[str]) -> None:
    if unknown := set(names) - set(GROUPS):
        sys.exit(f"no group {', '.join(unknown)}; the groups are {', '.join(GROUPS)}")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        text = corpus.write(folder / "words.txt")
        print(HEADER)
        for name in names or GROUPS:
            for row in GROUPS[name](folder, text):
                print(row, flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
