"""The examples on streams and on SQL. Those that compare SQL with Rust do so in their cells."""

import pytest
from examples import run_example
from recording import start


@pytest.mark.parametrize(
    "name", ["streaming_word_count", "streaming_taxi_rides", "sql_basics", "sql_and_rust"]
)
def test_it_runs_as_it_is(tmp_path, name):
    with start(tmp_path) as kernel:
        replies = run_example(kernel, f"{name}.ipynb")
    tables = [table for reply in replies for table in reply.tables]
    assert tables
    assert all(table.rows and not table.stale for table in tables)
