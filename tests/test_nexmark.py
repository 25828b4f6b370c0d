"""The benchmark's Nexmark queries give the answers of plain iteration."""

import ast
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


def test_the_queries_in_sql_on_a_bounded_input_and_on_a_stream(kernel):
    count = 120_000
    expected = model.answers(count)
    kernel.run(f"""{model.CELL}{model.SQL_CELL}
        let script = (0..{count}).step_by(3000).fold(TestStream::new(), |script, first| {{
            let timed = |it: Event| (Timestamp::from_millis(it.time()), it);
            let script = script.watermark(timed(event(first)).0);
            script.elements((first..first + 3000).map(event).map(timed))
        }});
        let stream = Pipeline::new().test_stream(script);
        for number in {model.SQL_QUERIES} {{
            for (way, input) in [("whole", events({count})), ("split", stream)] {{
                let text = format!("{{:?}}", sql_query(number, input).to_vec()?);
                std::fs::write(format!("{{number}}-{{way}}"), text)?;
            }}
        }}""")
    for number in model.SQL_QUERIES:
        for way in ["whole", "split"]:
            found = ast.literal_eval((kernel.folder / f"{number}-{way}").read_text())
            assert sorted(found) == sorted(expected[number]), f"query {number}, {way}"
