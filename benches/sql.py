"""SQL cells: TPC-H beside plain DataFusion and DuckDB, a small query, and Nexmark beside Rust."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import datafusion
from conversation import Kernel
from corpus import Corpus
from nexmark import model
from report import Row, seconds, side_by_side
from tpch import suite

THREADS = 2
EVENTS = 20_000_000
NEXMARK = f"""
    ib::options().workers({THREADS});
    type Build = fn(u32, PCollection<Event>) -> PCollection<Answer>;
    fn timed(build: Build, number: u32) -> beamcell::Result<()> {{
        ib::clear_cache();
        let started = std::time::Instant::now();
        let sum = build(number, events({EVENTS})).map(checksum)
            .window_into(Window::global()).sum_globally().to_vec()?[0];
        println!("{{}} {{sum}}", started.elapsed().as_secs_f64());
        Ok(())
    }}
"""
SALES = """
    #[derive(Clone, Serialize, Deserialize)]
    struct Sale { shop: String, units: u64, cents: i64 }
    let sales = Pipeline::new().create(0..1_000_000_u64)
        .map(|i| Sale { shop: format!("shop-{}", i % 20), units: i % 7, cents: i as i64 % 1000 });
    ib::compute(sales).wait()?;
"""


def asking(work: Callable[[str], object], text: str, _: int) -> float:
    return seconds(partial(work, text))


def tpch(folder: Path) -> Iterator[Row]:
    suite.generate(folder, 1)
    duck, queries = suite.duck(folder), suite.queries()
    duck.sql(f"SET threads = {THREADS}")
    plain = datafusion.SessionContext(datafusion.SessionConfig().with_target_partitions(THREADS))
    for table in suite.TABLES:
        plain.register_parquet(table, folder / f"{table}.parquet")
    with Kernel(folder) as kernel:
        kernel.run(f"ib::options().workers({THREADS});")
        suite.read_tables(kernel, folder)

        def ours(number: int, _: int) -> float:
            # A cell that runs again is planned and computed anew.
            reply = kernel.run(f"%%beam_sql -o q{number}\n{queries[number]}", f"q{number}")
            assert "cached" not in reply.table.caption
            return reply.seconds

        times = [
            side_by_side(
                3,
                partial(ours, number),
                partial(asking, lambda it: plain.sql(it).collect(), text),
                partial(asking, lambda it: duck.sql(it).fetchall(), text),
            )
            for number, text in queries.items()
        ]
        suite.check(kernel, duck, queries)
    mine, theirs, ducks = map(sum, zip(*times, strict=True))
    what = "TPC-H at scale 1, 22 cells"
    yield Row(what, mine, f"DataFusion {datafusion.__version__}", theirs, 1.15)
    yield Row(what, mine, "DuckDB", ducks)


def small(folder: Path) -> Iterator[Row]:
    def ask(turn: int) -> float:
        text = f"SELECT shop, SUM(cents) FROM sales WHERE units <> {turn} GROUP BY shop"
        reply = kernel.run(f"%%beam_sql\n{text}")
        assert len(reply.table.rows) == 20
        return reply.seconds

    with Kernel(folder) as kernel:
        kernel.run(SALES)
        yield Row("A kernel's first query, on a million cached structs", ask(99))
        (later,) = side_by_side(21, ask)
        yield Row("Each later one, from request to table", later, limit=0.05)


def nexmark(folder: Path) -> Iterator[Row]:
    def run(build: str, number: int, _: int) -> float:
        took, total = kernel.run(f"timed({build}, {number})?;").stdout.split()
        sums.add(total)
        return float(took)

    with Kernel(folder) as kernel:
        kernel.run(model.CELL + model.SQL_CELL + NEXMARK)
        for number in model.SQL_QUERIES:
            sums: set[str] = set()
            both = [partial(run, build, number) for build in ["sql_query", "query"]]
            sql, rust = side_by_side(3, *both)
            assert len(sums) == 1, number
            yield Row(f"Nexmark {number} in SQL, 20 million events", sql, "in Rust", rust, 2)


def measure(folder: Path, _: Corpus) -> Iterator[Row]:
    for part in tpch, small, nexmark:
        yield from part(folder)
