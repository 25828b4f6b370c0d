"""Pages, sorts, searches and summaries of ten million cached rows, as JupyterLab asks for them."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from conversation import Kernel
from corpus import Corpus
from inspecting import Inspector, by, where
from report import Row, seconds

ROWS = 10_000_000
SALES = f"""
    #[derive(Clone, Serialize, Deserialize)]
    struct Sale {{ id: u64, shop: String, item: String, units: u32, weight: f64 }}
    fn sale(number: u64) -> Sale {{
        let x = number.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let x = (x ^ x >> 31).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 8;
        Sale {{
            id: x,
            shop: format!("shop-{{}}", x % 20),
            item: format!("item-{{}}", x / 20 % 100_000),
            units: (x >> 30) as u32 % 50,
            weight: ((x >> 36) % 100_000) as f64 / 1000.0,
        }}
    }}
    ib::options().memory_budget(8 << 30);
    let sales = Pipeline::new().create(0..{ROWS}_u64).map(sale);
    ib::compute(sales).wait()?;
"""


def measure(folder: Path, _: Corpus) -> Iterator[Row]:
    with Kernel(folder) as kernel:
        kernel.run(SALES)
        inspector = Inspector(kernel)
        view = inspector.view("sales")

        def slowest(what: str, limit: float, *works: Callable[[], object]) -> Row:
            """Of three rounds' medians. The kernel is made to forget each sort and search."""
            rounds = []
            for turn in range(3):
                for other in range(4):
                    view.page(filters=where("units", "=", 100 + 4 * turn + other))
                rounds.append([seconds(work) for work in works])
            worst = max(median(times) for times in zip(*rounds, strict=True))
            return Row(f"10 million rows: {what}", worst, limit=limit)

        def pages(what: str, **narrowing: Any) -> Row:
            offsets = range(0, view.page(**narrowing)["matches"], 999_983)
            times = [seconds(partial(view.page, at, **narrowing)) for at in offsets]
            return Row(
                f"10 million rows: {what}, the slowest of {len(times)}", max(times), limit=0.1
            )

        def sort(column: str) -> Callable[[], object]:
            return lambda: view.page(sort=by(column, True))

        yield pages("a page of 100")
        yield Row(
            "10 million rows: the first sort, which makes the columns", seconds(sort("id")), limit=1
        )
        yield slowest("a sort by a number", 1, sort("id"), sort("units"), sort("weight"))
        yield slowest("a sort by text", 1, sort("shop"), sort("item"))
        yield pages("a page of a sort", sort=by("item"))
        searches = (lambda: view.page(search="ITEM-77")), (lambda: view.page(search="42"))
        yield slowest("a search", 1, *searches)
        yield slowest("the overview", 1, view.overview)
        yield slowest("a chart", 1, lambda: view.chart(x="weight", y="units", colour="shop"))
        assert view.page(search="ITEM-77777")["matches"] in range(50, 150)
        assert view.overview()["shop"]["distinct"] == 20
        saved = kernel.run("show!(sales, visualize_data = true);").displays
        size = len(json.dumps(saved, indent=1)) / 1000
        yield Row("10 million rows: the saved table and overview", size, limit=100, unit="KB")
