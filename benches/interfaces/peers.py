"""The jobs in DuckDB and polars, on tables that are already in memory."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import duckdb
import polars as pl

from .jobs import CHECK, Action, Query

Work = Callable[[], object]
SCANS: dict[str, tuple[str, Callable[..., pl.LazyFrame]]] = {
    "csv": ("orders.csv", lambda path: pl.scan_csv(path, try_parse_dates=True)),
    "json": ("orders.jsonl", pl.scan_ndjson),
    "parquet": ("orders.parquet", pl.scan_parquet),
}


class Peers:
    def __init__(self, folder: Path) -> None:
        self.folder, self.duck, self.polars = folder, duckdb.connect(), pl.SQLContext()
        for table in ["orders", "customers"]:
            path = folder / f"{table}.parquet"
            self.duck.read_parquet(str(path)).create(table)
            self.polars.register(table, pl.read_parquet(path))
        for table, (name, scan) in SCANS.items():
            self.duck.sql(f"FROM '{folder / name}'").create_view(table)
            self.polars.register(table, scan(folder / name))
        self.frame = pl.read_parquet(folder / "orders.parquet")

    def answer(self, query: Query) -> tuple[int, float]:
        """The number of rows, and the sum of their values."""
        text = f"WITH result AS ({query.peers or query.sql}) {CHECK}"
        ((rows, total),) = self.duck.sql(text).fetchall()
        return rows, total

    def querying(self, query: Query) -> dict[str, Work]:
        """polars takes part if its SQL has what the query needs."""
        text = query.peers or query.sql
        works: dict[str, Work] = {"DuckDB": lambda: self.duck.sql(text).to_arrow_table()}

        def in_polars() -> pl.DataFrame:
            return self.polars.execute(text, eager=False).collect(engine="streaming")

        with suppress(pl.exceptions.PolarsError):
            if in_polars().height == self.answer(query)[0]:
                works["polars"] = in_polars
        return works

    def acting(self, action: Action) -> dict[str, Work]:
        if not action.format:
            return {"DuckDB": lambda: self.duck.table("orders").pl()}
        source, copy = self.folder / "orders.parquet", self.folder / "copy"
        format = action.format.removeprefix("nd")
        return {
            "DuckDB": lambda: self.duck.sql(f"COPY parquet TO '{copy}' (FORMAT {format})"),
            "polars": lambda: getattr(pl.scan_parquet(source), f"sink_{action.format}")(copy),
        }

    def inspecting(self) -> dict[str, Work]:
        """What polars does for each of the inspector's views."""
        frame, text = self.frame, pl.all().cast(pl.String)
        found = pl.any_horizontal(text.str.contains_any(["CAF"], ascii_case_insensitive=True))
        bins = [(pl.col("price") // 10).alias("x"), "quantity", "country"]
        return {
            "a page": lambda: frame.slice(frame.height // 2, 100).rows(),
            "a sort": lambda: frame.top_k(100, by="customer").rows(),
            "a search": lambda: frame.filter(found).head(100).rows(),
            "the overview": lambda: (frame.describe(), frame.select(pl.all().approx_n_unique())),
            "a chart": lambda: frame.group_by(bins).len(),
        }
