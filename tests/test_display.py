"""Tables, data frames and graphs."""

import xml.etree.ElementTree as ElementTree

SHAPES = """
    use std::collections::BTreeMap;
    #[derive(Clone, Serialize, Deserialize)]
    enum Shape { Dot, Circle { r: f64 }, Pair(u8, u8) }
    #[derive(Clone, Serialize, Deserialize)]
    struct Place { x: i8, y: Option<u16> }
    #[derive(Clone, Serialize, Deserialize)]
    struct Thing {
        at: Timestamp, shape: Shape, place: Option<Place>, pair: (char, bool),
        tags: Vec<String>, scores: BTreeMap<String, f32>, big: u128,
    }
    let thing = |shape: Shape, place: Option<Place>| Thing {
        at: Timestamp::from_secs(60), shape, place, pair: ('a', true),
        tags: vec!["t".into()], scores: [("s".into(), 0.5)].into(), big: u128::MAX,
    };
    let things = Pipeline::new().create([
        thing(Shape::Circle { r: 1.5 }, Some(Place { x: -1, y: None })),
        thing(Shape::Dot, None),
        thing(Shape::Pair(1, 2), None),
    ]);
"""


def test_every_kind_of_type_becomes_columns(kernel):
    kernel.run(SHAPES)
    table = kernel.run("things").table
    assert table.names == ["at", "shape", "place", "pair", "tags", "scores", "big"]
    types = ["timestamp", "enum", "struct[2]", "tuple[2]", "list[str]", "map[str, f32]", "u128"]
    assert table.types == types
    assert table.rows[0] == [
        "1970-01-01T00:01:00Z",
        "Circle {r: 1.5}",
        "{x: -1, y: null}",
        '("a", true)',
        '["t"]',
        '{"s": 0.5}',
        str(2**128 - 1),
    ]
    assert [row[1:3] for row in table.rows[1:]] == [["Dot", "null"], ["Pair(1, 2)", "null"]]
    assert kernel.run("things.filter(|_| false)").table.types == types

    frame = [
        "datetime[μs]",
        "str",
        "struct[2]",
        "struct[2]",
        "list[str]",
        "list[struct[2]]",
        "u128",
    ]
    assert kernel.run("collect!(things)?").table.types == frame
    assert kernel.run("collect!(things.filter(|_| false))?").table.types == frame


def test_a_data_frame_is_polars_own_in_later_cells(counted):
    counted.run("let df = collect!(counts.map(|(w, n)| (w.to_lowercase(), n)).sum_per_key())?;")
    counted.run("use polars::prelude::*;")
    counted.run("""
        let most_first = SortMultipleOptions::default().with_order_descending(true);
        let top = df.sort(["value"], most_first)?.head(Some(1));
    """)
    assert counted.run("top").table.rows == [["the", "2"]]
    lazy = 'df.lazy().filter(col("value").eq(lit(1))).select([len()]).collect()?'
    assert counted.run(lazy).table.values == ["2"]
    assert counted.run("(df.height(), words.query().n(3).collect()?.height())").result == "(3, 3)"


def test_the_text_twin_says_the_same(counted):
    assert counted.run("show!(words, n = 2);").displays[0]["text/plain"].splitlines()[1:] == [
        "value",
        "str",
        "-----",
        "The",
        "cat",
    ]


def test_long_work_shows_progress_and_then_takes_it_away(kernel):
    nap = "std::thread::sleep(std::time::Duration::from_millis(10))"
    reply = kernel.run(f"ib::options().workers(1); Pipeline::new().create(0..150).map(|_| {nap})")
    live = [it["content"]["data"] for it in reply.messages if it["content"].get("transient")]
    assert "% of create" in live[0]["text/plain"]
    assert len(live) > 2 and live[-1] == {}
    assert reply.table.caption == "map: first 20 of 150 rows"


def test_the_graph_has_names_types_rows_and_states(counted):
    counted.run('let odd = words.filter(|_| true).named("<b>&"); odd.write_text("out");')
    counted.run("counts")
    (drawn,) = counted.run("p.show_graph();").displays
    texts = [it.text for it in ElementTree.fromstring(drawn["image/svg+xml"]).iter() if it.text]
    for part in ["counts", "count_per_element", "(String, u64)", "4 rows, cached", "<b>&"]:
        assert part in texts
    assert "#4 odd = <b>& of #2: String\n#5 write_text out of #4" in drawn["text/plain"]
