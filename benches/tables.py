"""A gigabyte of each table format, read into structs and aggregated, beside polars."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from conversation import Kernel
from corpus import Corpus
from report import Row, run_seconds, side_by_side

BYTES = 1_000_000_000
SALE = """
    #[derive(Clone, Serialize, Deserialize)]
    struct Sale { id: u64, shop: String, item: String, units: u64, cents: u64, weight: f64 }
    let p = Pipeline::new();
"""
# Every column counts towards the answer, so that neither side can skip one.
JOB = """
    .filter(|it| it.weight < 90.0 && it.id % 7 != 0 && !it.item.ends_with('0'))
    .map(|it| (it.shop, it.units * it.cents))
    .sum_per_key()
"""
FORMATS: dict[str, tuple[str, Callable[..., object], Callable[[Path], pl.LazyFrame]]] = {
    "CSV": ("read_csv", pl.LazyFrame.sink_csv, pl.scan_csv),
    "JSON Lines": ("read_json_lines", pl.LazyFrame.sink_ndjson, pl.scan_ndjson),
    "Parquet": ("read_parquet", pl.LazyFrame.sink_parquet, pl.scan_parquet),
}


def sales(rows: int) -> pl.LazyFrame:
    rng = np.random.default_rng(2)
    limits = {"id": 10**12, "shop": 20, "item": 100_000, "units": 50, "cents": 100_000}
    frame = pl.LazyFrame({name: rng.integers(limit, size=rows) for name, limit in limits.items()})
    return frame.with_columns(
        shop=pl.format("shop-{}", "shop"),
        item=pl.format("item-{}", "item"),
        weight=pl.Series(rng.integers(100_000, size=rows) / 1000),
    )


def measure(folder: Path, _: Corpus) -> Iterator[Row]:
    path, million = folder / "sales", sales(1_000_000).collect().lazy()
    answers: list[dict[str, int]] = []

    def ours(reader: str, _: int) -> float:
        kernel.run("ib::clear_cache();")
        seconds, rows = run_seconds(kernel, f'p.{reader}::<Sale>("{path}"){JOB}')
        answers.append({shop: int(total) for shop, total in rows})
        return seconds

    def theirs(scan: Callable[[Path], pl.LazyFrame], _: int) -> float:
        started, column = time.perf_counter(), pl.col
        kept = (column("weight") < 90) & (column("id") % 7 != 0)
        rows = scan(path).filter(kept & ~column("item").str.ends_with("0"))
        totals = rows.group_by("shop").agg((column("units") * column("cents")).sum())
        assert dict(totals.collect(engine="streaming").rows()) == answers[-1]
        return time.perf_counter() - started

    with Kernel(folder) as kernel:
        kernel.run(SALE)
        for name, (reader, write, scan) in FORMATS.items():
            write(million, path)
            write(pl.concat([million] * round(BYTES / path.stat().st_size)), path)
            mine, polars = side_by_side(3, partial(ours, reader), partial(theirs, scan))
            yield Row(f"1 GB of {name}", mine, "polars", polars, 1.5)
    path.unlink()
