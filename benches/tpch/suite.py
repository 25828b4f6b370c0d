"""TPC-H's tables and queries, from `tpchgen`, and the comparison of a result with DuckDB's."""

import json
import math
import re
import subprocess
import sys
from collections.abc import Sequence
from datetime import date
from decimal import Decimal
from pathlib import Path

import duckdb
from conversation import Kernel

TABLES = ["customer", "lineitem", "nation", "orders", "part", "partsupp", "region", "supplier"]
# The specification's values for validation.
PARAMETERS = """90
15|BRASS|EUROPE
BUILDING|1995-03-15
1993-07-01
ASIA|1994-01-01
1994-01-01|0.06|24
FRANCE|GERMANY
BRAZIL|AMERICA|ECONOMY ANODIZED STEEL
green
1993-10-01
GERMANY|0.0001
MAIL|SHIP|1994-01-01
special|requests
1995-09-01
1996-01-01
Brand#45|MEDIUM POLISHED|49|14|23|45|19|3|36|9
Brand#23|MED BOX
300
Brand#12|Brand#23|Brand#34|1|10|20
forest|1994-01-01|CANADA
SAUDI ARABIA
13|31|23|29|30|18|17"""
LIMITS = {2: 100, 3: 10, 10: 20, 18: 100, 21: 100}


def queries() -> dict[int, str]:
    manifest = Path(__file__).with_name("queries") / "Cargo.toml"
    command = ["cargo", "metadata", "--locked", "--format-version=1", f"--manifest-path={manifest}"]
    packages = json.loads(subprocess.check_output(command))["packages"]
    (crate,) = [Path(it["manifest_path"]).parent for it in packages if it["name"] == "tpchgen"]
    source = (crate / "src/q_and_a/queries.rs").read_text()
    texts = re.findall(r'const Q\d+: &str = r#"(.*?)"#', source, re.S)
    filled = {}
    for number, (text, values) in enumerate(zip(texts, PARAMETERS.splitlines(), strict=True), 1):
        for place, value in reversed(list(enumerate(values.split("|"), 1))):
            text = text.replace(f":{place}", value)
        text = text.replace(":s", "").replace("day (3)", "day")
        text = re.sub(r"create view(.*?) as(.*?);(.*?);.*", r"with\1 as (\2)\3", text, flags=re.S)
        limit = f" limit {LIMITS[number]}" if number in LIMITS else ""
        filled[number] = text.strip().rstrip(";") + limit
    return filled


def generate(folder: Path, scale: float) -> None:
    tool = Path(sys.executable).with_name("tpchgen-cli")
    subprocess.run([tool, "parquet", "-s", str(scale), f"--output-dir={folder}"], check=True)


def read_tables(kernel: Kernel, folder: Path) -> None:
    reads = [f'let {it} = p.read_table("{folder}/{it}.parquet");' for it in TABLES]
    kernel.run("\n".join(["let p = Pipeline::new();", *reads]))


def duck(folder: Path) -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    for table in TABLES:
        connection.sql(f"CREATE VIEW {table} AS FROM '{folder}/{table}.parquet'")
    return connection


def rows_of(kernel: Kernel, names: Sequence[str]) -> list[list[list[object]]]:
    """Every row of each of the collections, in order."""
    writes = [f'{name}.write_json_lines("rows/{name}");' for name in names]
    kernel.run("\n".join([*writes, "p.run()?;"]), "write")
    shards = [sorted((kernel.folder / "rows").glob(f"{name}-*")) for name in names]
    lines = [[line for path in own for line in path.read_text().splitlines()] for own in shards]
    return [[list(json.loads(line).values()) for line in own] for own in lines]


def is_same(ours: object, theirs: object) -> bool:
    if isinstance(theirs, date):
        return ours == f"{theirs}T00:00:00Z"
    if isinstance(theirs, float | Decimal) and isinstance(ours, float | int):
        return math.isclose(ours, theirs, rel_tol=1e-11)
    return ours == theirs


def check(kernel: Kernel, connection: duckdb.DuckDBPyConnection, texts: dict[int, str]) -> None:
    """The result of query 1 has to be in the variable `q1`, and so on."""
    results = rows_of(kernel, [f"q{number}" for number in texts])
    for (number, text), ours in zip(texts.items(), results, strict=True):
        theirs = connection.sql(text).fetchall()
        assert len(ours) == len(theirs), f"query {number}"
        if number == 11:
            # It orders by a value that parts can share.
            ours, theirs = sorted(ours), sorted(theirs)
        for row, expected in zip(ours, theirs, strict=True):
            pairs = zip(row, expected, strict=True)
            assert all(is_same(*pair) for pair in pairs), f"query {number}: {row}, {expected}"
