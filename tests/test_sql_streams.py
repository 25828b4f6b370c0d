"""One suite of queries, run whole by DataFusion and split into steps, against DuckDB."""

import random
from datetime import UTC, datetime

import duckdb
import pytest
from conversation import Kernel
from recording import SCRIPTED, append, start, wait_for_output

rng = random.Random(6)
# A key, a value and a second. They come up to four seconds out of order.
EVENTS = [
    (rng.choice("abcd"), rng.choice([None, *range(9)]), max(0, second // 2 - rng.randrange(4)))
    for second in range(160)
]
NAMES = [("a", "Ash"), ("b", "Birch"), ("b", "Beech"), ("z", "Yew")]
SETUP = f"""
    #[derive(Clone, Serialize, Deserialize)]
    struct Event {{ k: String, v: Option<i64>, ts: Timestamp, parts: Vec<i64> }}
    let p = Pipeline::new();
    let events = [{", ".join(f'("{k}", {-1 if v is None else v}, {s})' for k, v, s in EVENTS)}]
        .map(|(k, v, s): (&str, i64, i64)| Event {{
            k: k.into(), v: (v >= 0).then_some(v), ts: Timestamp::from_secs(s),
            parts: (0..s % 3).collect(),
        }});
    let mut script = TestStream::new();
    for (place, event) in events.iter().enumerate() {{
        script = script.element(event.ts, event.clone());
        if place % 7 == 0 {{
            script = script.watermark(Timestamp::from_secs(place as i64 / 2 - 4));
        }}
    }}
    let stream = p.test_stream(script);
    let plain = p.create(events.clone());
    let in_one_window = plain.with_timestamps(|it| it.ts).window_into(Window::fixed("1h"));
    let stream_in_one_window = stream.window_into(Window::fixed("1h"));
    let names = p.create([{", ".join(f'("{a}", "{b}")' for a, b in NAMES)}]
        .map(|(a, b)| (a.to_string(), b.to_string())));
    ib::options().display_rows(1000);
"""
# These need no window.
BY_ROW = [
    "SELECT k, v * 2 AS twice, ts FROM {t} WHERE v > 2 OR k = 'a'",
    "SELECT k FROM {t} WHERE v = 1 UNION ALL SELECT key FROM names",
    "SELECT k, u.part FROM {t} e CROSS JOIN UNNEST(e.parts) AS u (part)",
    "SELECT e.v, n.value FROM {t} e JOIN names n ON e.k = n.key AND e.v > length(n.value)",
    "SELECT e.v, n.value FROM {t} e LEFT JOIN names n ON e.k = n.key",
    "SELECT e.v, n.value FROM names n RIGHT JOIN {t} e ON e.k < n.key AND e.v = 1",
    "SELECT v FROM {t} WHERE k IN (SELECT key FROM names)",
    "SELECT v FROM {t} WHERE k NOT IN (SELECT key FROM names)",
    "SELECT v FROM {t} WHERE v = 1 OR EXISTS (SELECT 1 FROM names WHERE key = k)",
    "SELECT v FROM {t} WHERE v > (SELECT COUNT(*) FROM names)",
]
BY_WINDOW = [
    "SELECT COUNT(*) FROM {t}",
    "SELECT COUNT(*), COUNT(v), SUM(v), MIN(k), MAX(ts) FROM {t}",
    "SELECT k, ROUND(AVG(v), 6), COUNT(DISTINCT v), MEDIAN(v * 1.0) FROM {t} GROUP BY k",
    "SELECT v, SUM(v) FILTER (WHERE k = 'a') FROM {t} GROUP BY v HAVING COUNT(*) > 12",
    "SELECT DISTINCT k, v % 2 FROM {t}",
    "SELECT k, v, COUNT(*) FROM {t} WHERE v < 3 GROUP BY ROLLUP (k, v)",
    "SELECT k, STRING_AGG(CAST(v AS VARCHAR), '' ORDER BY v) FROM {t} GROUP BY k",
    "SELECT k, v, RANK() OVER (PARTITION BY k ORDER BY v), SUM(v) OVER (PARTITION BY k) FROM {t}",
    "SELECT k, v, ts FROM {t} WHERE v IS NOT NULL ORDER BY v DESC, ts, k LIMIT 7 OFFSET 2",
    "WITH c AS (SELECT k, COUNT(*) n FROM {t} GROUP BY k) SELECT * FROM c"
    " WHERE n = (SELECT MAX(n) FROM c)",
    "SELECT v FROM {t} WHERE k = 'a' AND ts < TIMESTAMP '1970-01-01 00:00:20'"
    " INTERSECT SELECT v FROM {t} WHERE k = 'b'",
    "SELECT v FROM {t} EXCEPT SELECT v + 3 FROM {t}",
    *(
        f"SELECT a.k, b.k, a.ts FROM (SELECT * FROM {{t}} WHERE v = 1) a {kind} JOIN"
        " (SELECT * FROM {t} WHERE v = 2) b ON a.ts = b.ts"
        for kind in ["INNER", "LEFT", "RIGHT", "FULL"]
    ),
]


def length(seconds):
    return f"INTERVAL '{seconds}' SECOND"


TEN, FOUR, TWO = length(10), length(4), length(2)
# For each window: its table function, and the view that stands for that in DuckDB.
WINDOWS = {
    "tumbled": f"TABLE(TUMBLE(TABLE {{t}}, DESCRIPTOR(ts), {TEN}))",
    "hopped": f"TABLE(HOP(DATA => TABLE {{t}}, TIMECOL => DESCRIPTOR(ts), SIZE => {TEN},"
    f" SLIDE => {FOUR}))",
    "sessions": f"SESSION(TABLE {{t}} PARTITION BY k, DESCRIPTOR(ts), {TWO})",
}
VIEWS = """
    CREATE VIEW hopped AS SELECT t.*, s AS window_start, s + INTERVAL 10 SECOND AS window_end
    FROM t, (SELECT make_timestamp(range * 4000000) AS s FROM range(-5, 30))
    WHERE s <= ts AND ts < s + INTERVAL 10 SECOND;
    CREATE VIEW tumbled AS SELECT *, make_timestamp(epoch_us(ts) // 10000000 * 10000000)
    AS window_start, window_start + INTERVAL 10 SECOND AS window_end FROM t;
    CREATE VIEW sessions AS
    SELECT k, v, ts, MIN(ts) OVER w AS window_start, MAX(ts) OVER w + INTERVAL 2 SECOND window_end
    FROM (SELECT *, SUM(is_first) OVER (PARTITION BY k ORDER BY ts) AS number
        FROM (SELECT *, (ts - LAG(ts) OVER (PARTITION BY k ORDER BY ts) < INTERVAL 2 SECOND
            IS NOT TRUE)::INT AS is_first FROM t))
    WINDOW w AS (PARTITION BY k, number);
"""
OVER_WINDOWS = [
    "SELECT k, v, window_start, window_end FROM {w}",
    "SELECT window_start, window_end, k, COUNT(*), SUM(v), MAX(v) FROM {w} GROUP BY 1, 2, 3",
    "SELECT w.window_end, w.k, COUNT(DISTINCT v) FROM {w} w GROUP BY w.window_end, w.k",
    "SELECT window_start, k, COUNT(*) FROM {w} WHERE v > 3 GROUP BY k, window_start",
]
OVER_FIXED_WINDOWS = [
    "SELECT window_start, MAX(n) FROM"
    " (SELECT window_start, k, COUNT(*) AS n FROM {w} GROUP BY window_start, k) GROUP BY 1",
    "SELECT a.k, a.window_start, b.v FROM {w} a JOIN {w} b ON a.window_start = b.window_start"
    " AND a.k = b.k AND a.v = 0 AND b.v > 6",
    "SELECT window_end, v, RANK() OVER (PARTITION BY window_end ORDER BY v) FROM {w} WHERE k = 'a'",
    "SELECT window_start, n.value, COUNT(*) FROM {w} w JOIN names n ON k = key GROUP BY 1, 2",
    "SELECT window_start, k, COUNT(*) FROM {w} GROUP BY 1, 2 ORDER BY 1, 2 DESC LIMIT 9",
]
GROUPED = {
    "tumbled": f"TUMBLE{{}}(ts, {TEN})",
    "hopped": f"HOP{{}}(ts, {FOUR}, {TEN})",
    "sessions": f"SESSION{{}}(ts, {TWO})",
}


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with Kernel(tmp_path_factory.mktemp("sql")) as kernel:
        kernel.run(SETUP)
        yield kernel


@pytest.fixture(scope="module")
def duck():
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    connection.sql("CREATE TABLE t (k TEXT, v BIGINT, ts TIMESTAMP, parts BIGINT[])")
    connection.sql("CREATE TABLE names (key TEXT, value TEXT)")
    times = [datetime.fromtimestamp(it[2], UTC).replace(tzinfo=None) for it in EVENTS]
    events = [(k, v, at, list(range(s % 3))) for (k, v, s), at in zip(EVENTS, times, strict=True)]
    connection.executemany("INSERT INTO t VALUES (?, ?, ?, ?)", events)
    connection.executemany("INSERT INTO names VALUES (?, ?)", NAMES)
    connection.execute(VIEWS)
    return connection


def text(value):
    if isinstance(value, datetime):
        return f"{value.isoformat()}Z"
    if value is None:
        return "null"
    return str(value) if isinstance(value, int | str) else str(float(value))


def check(kernel, duck, query, tables, reference=None):
    expected = duck.sql((reference or query).format(t="t")).fetchall()
    expected = sorted([text(value) for value in row] for row in expected)
    assert expected
    for table in tables:
        if table == "uncached":
            # Its aggregations then start in the engine's workers.
            kernel.run("ib::clear_cache();")
            table = "plain"
        found = kernel.run(f"%%beam_sql -o found\n{query.format(t=table)}", "query").table
        assert sorted(found.rows) == expected, table
        assert "late" not in found.caption


@pytest.mark.parametrize("query", BY_ROW)
def test_queries_by_row(shared, duck, query):
    windowed = [] if "UNION" in query else ["in_one_window"]
    check(shared, duck, query, ["plain", "stream", *windowed])


@pytest.mark.parametrize("query", BY_WINDOW)
def test_queries_within_the_inputs_window(shared, duck, query):
    check(shared, duck, query, ["uncached", "plain", "in_one_window", "stream_in_one_window"])


@pytest.mark.parametrize("window", WINDOWS)
def test_windows_as_table_functions_and_in_group_by(shared, duck, window):
    for query in OVER_WINDOWS + ([] if window == "sessions" else OVER_FIXED_WINDOWS):
        ours, theirs = query.replace("{w}", WINDOWS[window]), query.replace("{w}", window)
        check(shared, duck, ours, ["uncached", "plain", "stream"], theirs)
    call = GROUPED[window].format
    ours = f"SELECT {call('_START')}, {call('_END')}, k, SUM(v) FROM {{t}} GROUP BY k, {call('')}"
    theirs = f"SELECT window_start, window_end, k, SUM(v) FROM {window} GROUP BY ALL"
    check(shared, duck, ours, ["uncached", "plain", "stream"], theirs)


@pytest.mark.parametrize(
    ("query", "fix"),
    [
        ("SELECT k, COUNT(*) FROM stream GROUP BY k", "TUMBLE"),
        ("SELECT DISTINCT k FROM stream", "window_into"),
        ("SELECT * FROM stream ORDER BY v", "TUMBLE"),
        ("SELECT ROW_NUMBER() OVER (ORDER BY ts) FROM stream", "TUMBLE"),
        ("SELECT a.v FROM stream a JOIN stream b USING (k)", "TUMBLE"),
        ("SELECT * FROM names LEFT JOIN stream ON k = key", "select from the stream"),
        ("SELECT k, COUNT(*) FROM {w} GROUP BY k", "start or end"),
        ("SELECT a.v FROM {w} a JOIN {w} b ON a.k = b.k", "start or end"),
        ("SELECT * FROM {w} ORDER BY v", "start or end"),
        ("SELECT COUNT(*) FROM {s} GROUP BY window_start", "for sessions both"),
    ],
)
def test_a_query_that_could_never_emit_is_refused_with_the_fix(shared, query, fix):
    windows = {"w": WINDOWS["tumbled"], "s": WINDOWS["sessions"]}
    error = shared.fail("%%beam_sql\n" + query.format(**windows).format(t="stream"))
    assert "never emit" in error
    assert fix in error


def test_panes_are_those_of_the_same_pipeline_in_rust(shared):
    shared.run("""
        let fixed = Window::fixed("10s").allowed_lateness("1m").accumulating().triggering(
            Trigger::after_watermark().early(Trigger::after_count(3)).late(Trigger::after_count(1)));
        let moved = stream.with_skewed_timestamps(|it| it.ts.min(Timestamp::from_secs(60)), "1m");
        let inputs = [fixed, Window::sessions("2s"), Window::sliding("6s", "2s")]
            .map(|window| moved.window_into(window));""")
    for workers in [1, 4]:
        tables = shared.run(f"""
            ib::options().workers({workers});
            for input in inputs {{
                let sql = input.sql("SELECT k, COUNT(*) FROM PCOLLECTION GROUP BY k");
                show!(sql, input.map(|it| it.k).count_per_element(), include_window_info = true);
            }}""").tables
        assert [it.rows for it in tables[::2]] == [it.rows for it in tables[1::2]]
    assert {row[5] for row in tables[0].rows} == {"Early", "OnTime", "Late"}


def test_state_survives_being_tidied(shared):
    reply = shared.run("""
        let many = p.test_stream((0..300_i64).fold(TestStream::new(), |script, second| {
            let time = Timestamp::from_secs(second);
            let elements = (0..1000).map(|n| (time, (second / 2 * 500 + n % 500, n)));
            script.elements(elements).watermark(time)
        })).window_into(Window::fixed("2s"));
        let sums = many.sql("SELECT key, SUM(value), COUNT(*) FROM PCOLLECTION GROUP BY key");
        let long = many.window_into(Window::fixed("200s"));
        let totals = long.sql(
            "SELECT value % 2, SUM(value), COUNT(DISTINCT value % 10) FROM PCOLLECTION GROUP BY 1");
        let sorted = long.sql("SELECT * FROM PCOLLECTION ORDER BY key, value DESC LIMIT 1");
        let right = sums.rows_as::<(i64, i64, i64)>()
            .filter(|it| (it.1, it.2) == (it.0 % 500 * 4 + 1000, 4));
        show!(totals, sorted);
        right.to_vec()?.len()""")
    assert reply.result == "75000"
    totals, first = reply.tables
    assert sorted(totals.rows) == sorted(
        [str(odd), str(seconds * sum(range(odd, 1000, 2))), "5"]
        for odd in [0, 1]
        for seconds in [200, 100]
    )
    assert first.rows == [["0", "500"], ["50000", "500"]]


def test_results_update_live_and_replay_exactly(tmp_path):
    setup = SCRIPTED + 'let numbers = Pipeline::new().read_stream(Scripted("a"));'
    query = f"""%%beam_sql -o sums
        SELECT TUMBLE_END(to_timestamp_seconds(value), {TEN}) AS `end`, SUM(value) AS total
        FROM numbers GROUP BY TUMBLE(to_timestamp_seconds(value), {TEN})"""
    append(tmp_path / "a", "1 @1", "2 @2", "wm 11")
    with start(tmp_path) as kernel:
        kernel.run(setup)
        assert kernel.run("%beam_sql SELECT * FROM numbers LIMIT 1").table.values == ["1"]
        request = kernel.send(query)
        wait_for_output(kernel, request, "at least 1 row")
        append(tmp_path / "a", "3 @3", "12 @12", "end")
        live = kernel.wait(request).table
    assert live.rows == [["1970-01-01T00:00:10Z", "3"], ["1970-01-01T00:00:20Z", "12"]]
    assert "1 element dropped as late" in live.caption
    with start(tmp_path) as kernel:
        kernel.run(setup)
        replayed = kernel.run(query).table
        assert (replayed.rows, replayed.caption) == (live.rows, live.caption)
        by_window = kernel.run("show!(sums.count_globally());").table
        assert by_window.values == ["1", "1"]


def test_an_interrupted_query_on_a_stream_keeps_its_variable(tmp_path):
    append(tmp_path / "a", "1 @1", "2 @2")
    with start(tmp_path) as kernel:
        kernel.run(SCRIPTED + 'let numbers = Pipeline::new().read_stream(Scripted("a"));')
        query = "%%beam_sql -o doubled\nSELECT value * 2 FROM numbers"
        assert "interrupted" in kernel.interrupt(query, when="at least 2 rows").table.caption
        assert kernel.run("show!(doubled, n = 2);").table.values == ["2", "4"]


def test_an_aggregate_of_no_rows(shared):
    shared.run("let none = plain.filter(|_| false);")
    for _ in ["computed", "cached"]:
        table = shared.run("%%beam_sql\nSELECT COUNT(*), COUNT(v), SUM(v), MAX(k) FROM none").table
        assert table.rows == [["0", "0", "null", "null"]]
