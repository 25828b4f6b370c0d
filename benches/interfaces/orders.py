"""A web shop's orders and customers, seeded, in each table format."""

from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl

COUNTRIES = ["Norway", "Peru", "Côte d'Ivoire", "Japan", "Kenya", "New Zealand", "Canada", None]
PHRASES = ["gift wrap", "ring twice, then wait", 'the "blue" door', "naïve café", "after 5 pm", ""]


def write(folder: Path, rows: int) -> None:
    """Twenty orders a second, a little out of order. A few customers make many of them."""
    rng, people = np.random.default_rng(rows), rows // 10

    def picks(choices: list[str] | list[str | None]) -> pl.Series:
        return pl.Series(choices).gather(rng.integers(len(choices), size=rows))

    customer = pl.format("customer-{}@example.org", "customer")
    millis = np.arange(rows) * 50 + rng.integers(5000, size=rows)
    orders = pl.DataFrame(
        {
            "id": rng.permutation(rows) * 977,
            "time": pl.Series(millis * 1000, dtype=pl.Duration("us")) + datetime(2026, 3, 1),
            "customer": (rng.random(rows) ** 3 * people).astype(np.int64),
            "country": picks(COUNTRIES),
            "product": rng.integers(2000, size=rows),
            "quantity": rng.geometric(0.4, size=rows),
            "price": rng.lognormal(3, 1, size=rows).round(2),
            "note": picks(PHRASES) + " for order " + picks(PHRASES),
        }
    ).with_columns(customer=customer)
    customers = pl.DataFrame(
        {"customer": np.arange(people), "discount": rng.integers(30, size=people)}
    ).with_columns(customer=customer)
    folder.mkdir()
    orders.write_csv(folder / "orders.csv")
    orders.write_ndjson(folder / "orders.jsonl")
    orders.write_parquet(folder / "orders.parquet")
    customers.write_parquet(folder / "customers.parquet")
