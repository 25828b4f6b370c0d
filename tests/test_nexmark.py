"""The benchmark's Nexmark queries give the answers of plain iteration."""

import json

from nexmark import model

EVENTS = 250_000


def test_every_query_at_each_number_of_workers(kernel):
    expected = {number: sorted(rows) for number, rows in model.answers(EVENTS).items()}
    assert all(expected.values())
    kernel.run(f"""{model.CELL}
        fn print(number: u32, workers: usize) {{
            ib::clear_cache();
            ib::options().workers(workers);
            let mut rows = query(number, events({EVENTS})).to_vec().unwrap();
            rows.sort();
            let text = format!("{{rows:?}}").replace('(', "[").replace(')', "]");
            std::fs::write(format!("{{number}}-{{workers}}"), text).unwrap();
        }}
        for number in {model.QUERIES} {{
            for workers in [1, 2, 4] {{ print(number, workers) }}
        }}""")
    for number, rows in expected.items():
        for workers in [1, 2, 4]:
            found = json.loads((kernel.folder / f"{number}-{workers}").read_text())
            assert list(map(tuple, found)) == rows, f"query {number}, {workers} workers"
