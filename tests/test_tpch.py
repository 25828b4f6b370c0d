"""TPC-H's queries as cells, at a small scale. The benchmark checks them at scale 1."""

from tpch import suite


def test_every_query_gives_duckdbs_values(kernel):
    suite.generate(kernel.folder, 0.02)
    suite.read_tables(kernel, kernel.folder)
    queries = suite.queries()
    assert len(queries) == 22
    for number, text in queries.items():
        kernel.run(f"%%beam_sql -o q{number}\n{text}")
    suite.check(kernel, suite.duck(kernel.folder), queries)
