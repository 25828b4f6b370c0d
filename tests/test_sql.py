"""`%%beam_sql` as a cell: its options, its place among the other cells, and its errors."""

import time

import pytest
from conftest import compile_seconds
from conversation import Kernel
from inspecting import Inspector

PEOPLE = """
    #[derive(Clone, Serialize, Deserialize)]
    struct Person { id: u64, name: String, #[serde(rename = "homeTown")] town: Option<String> }
    let p = Pipeline::new();
    let people = p.create([(1, "Ada", Some("Oslo")), (2, "Bo  b", None), (3, "Cy", Some("Oslo"))]
        .map(|(id, name, town)| Person { id, name: name.into(), town: town.map(String::from) }));
"""


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """For the tests that define nothing that others read."""
    with Kernel(tmp_path_factory.mktemp("sql")) as kernel:
        kernel.run(PEOPLE + "let myPeople = people; let name = 7;")
        yield kernel


def rows(kernel, query, options="", cell=None):
    return kernel.run(f"%%beam_sql {options}\n{query}", cell).table.rows


def refusal(kernel, query):
    return kernel.fail(f"%%beam_sql\n{query}")


def test_the_text_is_parsed_as_sql(shared):
    assert rows(shared, "SELECT COUNT(*) FROM people;") == [["3"]]
    pairs = shared.run("""%%beam_sql
        -- FROM nowhere; a comment
        SELECT a.name, b.name FROM people a JOIN people b ON a.homeTown = b.homeTown -- another
        WHERE a.id < b.id""").table
    assert (pairs.names, pairs.rows) == (["name", "name_1"], [["Ada", "Cy"]])
    assert rows(shared, "SELECT id FROM people WHERE name = 'Bo  b'") == [["2"]]
    assert rows(shared, "WITH name AS (SELECT 'people' AS p) SELECT p FROM name") == [["people"]]


def test_names_are_found_as_typed_or_in_any_case(shared):
    assert rows(shared, "SELECT homeTown FROM myPeople WHERE id = 1") == [["Oslo"]]
    assert rows(shared, "SELECT P.HOMETOWN, Id AS n FROM PEOPLE p WHERE ID = 3 ORDER BY N") == [
        ["Oslo", "3"]
    ]
    assert rows(shared, "SELECT a, A FROM (SELECT 1 AS a, 2 AS A)") == [["1", "2"]]
    assert "did you mean `homeTown`" in refusal(shared, 'SELECT "hometown" FROM people')


def test_a_redefined_struct_has_its_new_columns(kernel):
    define = """#[derive(Clone, Serialize, Deserialize)] struct {0} {{ id: i64, {1}: f64 }}
        let {2} = p.create([{0} {{ id: 1, {1}: 0.5 }}]);"""
    kernel.run("let p = Pipeline::new();")
    kernel.run(define.format("A", "x", "a"), "a")
    kernel.run(define.format("B", "y", "b"), "b")
    query = "%%beam_sql -o both\nSELECT * FROM a JOIN b USING (id)"
    assert kernel.run(query, "query").table.names == ["id", "x", "y"]
    kernel.run(define.format("B", "z", "b"), "b")
    assert "`B` changed" in kernel.run("show!(both);").table.stale
    assert kernel.run("%refresh").table.names == ["id", "x", "z"]
    assert kernel.run(query, "query").table.names == ["id", "x", "z"]


def test_errors_name_the_cause_and_point_at_it(shared):
    error = refusal(shared, "SELECT id\nFROM poeple")
    assert "no collection `poeple`; did you mean `people`?" in error
    assert "line 3, column 6\n    FROM poeple\n         ^^^^^^" in error
    error = shared.fail("%beam_sql -o x SELECT 'é', nmae FROM people")
    assert "no column `nmae`; did you mean `name`?" in error
    assert "line 1, column 28" in error
    assert "line 2, column 11" in refusal(shared, "SELECT 1, ) FROM people")
    assert "line 2, column 8" in refusal(shared, "SELECT uppr(name) FROM people")
    assert "`name` is a `i32`" in refusal(shared, "SELECT * FROM name")
    shared.run("let wide = p.create([(1_i64, 2_i128)]);")
    assert "`value` of `wide` has the type `i128`" in refusal(shared, "SELECT * FROM wide")
    assert rows(shared, "SELECT key FROM wide") == [["1"]]
    for statement in ["DROP TABLE people", "COPY people TO 'x.csv'", "SELECT 1; SELECT 2", ""]:
        assert "quer" in refusal(shared, statement)
    assert refusal(shared, "SELECT * INTO other FROM people")
    assert not list(shared.folder.glob("*.csv"))


def test_a_chain_of_queries_compiles_nothing(kernel):
    rows(kernel, "SELECT * FROM (VALUES (0), (100)) AS t (n)", "-o t0", "first")
    for step in range(1, 31):
        reply = kernel.run(f"%%time\n%%beam_sql -o t{step}\nSELECT n + 1 AS n FROM t{step - 1}")
        assert compile_seconds(reply) == 0
    assert reply.table.values == ["30", "130"]
    # The column's type changes too, and the chain is planned anew.
    rows(kernel, "SELECT 0.5 AS n, 'more' AS other", "-o t0", "first")
    table = kernel.run("show!(t30);").table
    assert (table.values, table.stale) == (["30.5"], None)
    rows(kernel, "SELECT 1 AS m", "-o t0", "first")
    assert "no column `n`" in kernel.fail("show!(t30);")


@pytest.mark.parametrize(
    "query",
    [
        "SELECT " + "(" * 5000 + "1" + ")" * 5000,
        "SELECT " + "1 + " * 100_000 + "1",
        "SELECT " + "1 + " * 1500 + "1",
        "SELECT " + "- " * 1000 + "1",
        "SELECT * FROM (" * 1000 + "SELECT 1" + ")" * 1000,
        "SELECT " + "TIMESTAMPDIFF(MONTH, now(), " * 40 + "now()" + ")" * 40,
    ],
    ids=["brackets", "long chain", "chain", "prefixes", "subqueries", "templates"],
)
def test_a_deeply_nested_query_is_refused(shared, query):
    assert "nested too deeply" in refusal(shared, query)
    assert rows(shared, "SELECT COUNT(*) FROM people") == [["3"]]


def test_nesting_below_the_limits_works(shared):
    assert rows(shared, "SELECT " + "id + " * 300 + "0 AS n FROM people WHERE id = 1") == [["300"]]
    assert rows(shared, "SELECT * FROM (" * 40 + "SELECT 1" + ")" * 40) == [["1"]]
    assert rows(shared, "SELECT COUNT(*) FROM (" + "SELECT 1 UNION ALL " * 300 + "SELECT 1)") == [
        ["301"]
    ]


def test_options(shared):
    assert "--output-name" in shared.run("%%beam_sql -h").stdout
    reply = shared.run("%beam_sql -v --output-name ids SELECT id FROM people WHERE id > 2")
    assert "people(id UInt64, name Utf8View, homeTown Utf8View)" in reply.stdout
    assert "Filter:" in reply.stdout
    assert reply.table.caption.startswith("ids: 1 row")
    name = shared.run("%%beam_sql\nSELECT 1", "unnamed").table.caption.split(":")[0]
    assert shared.run("%%beam_sql\nSELECT 2 AS n", "unnamed").table.caption.startswith(name)
    assert rows(shared, f"SELECT n FROM {name}") == [["2"]]
    assert "cannot be the name" in shared.fail("%%beam_sql -o fn\nSELECT 1")
    empty = shared.run("%%beam_sql\nSELECT id, name FROM people WHERE false").table
    assert (empty.names, empty.rows) == (["id", "name"], [])


def test_completion_offers_tables_and_columns(shared):
    def complete(before, after=""):
        reply = shared.client.complete(before + after, len(before), reply=True, timeout=30)
        return reply["content"]["matches"]

    assert complete("%%beam_sql\nSELECT * FROM peo") == ["people"]
    assert complete("%%beam_sql\nSELECT p.ho", " FROM people p") == ["homeTown"]
    rows(shared, "SELECT id AS `odd one` FROM people", "-o odd")
    assert complete("%beam_sql SELECT od", " FROM odd") == ["`odd one`", "odd"]


def test_a_result_is_a_collection_like_any_other(counted):
    query = (
        "%%beam_sql -o top\nSELECT key AS word, value * 10 AS n FROM counts ORDER BY n DESC, word"
    )
    assert counted.run(query).table.rows[0] == ["The", "10"]
    counted.run("""
        #[derive(Clone, Debug, Serialize, Deserialize)] struct Top { word: String, n: u32 }
        let typed = top.rows_as::<Top>();""")
    counted.run(
        "let words = lines.flat_map(|line| "
        "line.split_whitespace().map(str::to_lowercase).collect::<Vec<_>>());",
        "split",
    )
    assert counted.run("typed.to_vec()?.remove(0)").result == 'Top { word: "the", n: 20 }'
    assert "(cached)" in counted.run("show!(top);").table.caption
    assert counted.run("collect!(top)?").table.names == ["word", "n"]
    assert "top = sql" in counted.run("p.show_graph();").displays[0]["text/plain"]
    (counted.folder / "a.txt").write_text("new")
    assert counted.run("show!(top);").table.rows == [["new", "10"]]
    assert "ended" in counted.fail("std::process::abort();")
    assert counted.run("show!(typed);").table.rows == [["new", "10"]]


def test_rows_take_their_columns_from_files_or_from_the_data(kernel):
    (kernel.folder / "a.csv").write_text("Zone;Total fare;When\nA;1,5;2024-01-31\nB;;2024-02-01\n")
    kernel.run("""
        let p = Pipeline::new();
        let table = p.read_table("a.csv");
        let made = p.create([1, 2]).map(|n| Row::new().with("n", n).with("big", n > 1));
        table.write_parquet("out/t"); p.run()?;
        let stored = p.read_table("out/t-*");""")
    for name in ["table", "stored"]:
        query = f'SELECT zone, "Total fare", MONTH(`When`) FROM `{name}` ORDER BY 1'
        assert rows(kernel, query) == [["A", "1.5", "1"], ["B", "null", "2"]]
    assert rows(kernel, "SELECT n FROM made WHERE big") == [["2"]]
    plan = kernel.run("%%beam_sql -v\nSELECT Zone FROM stored WHERE Zone > 'A'").stdout
    assert "TableScan: stored projection=[Zone]" in plan
    rows(kernel, "SELECT * FROM `table`", "-o all")
    (kernel.folder / "a.csv").write_text("other\n7\n")
    assert kernel.run("show!(all);").table.values == ["7"]


def test_from_rust_with_functions_of_ones_own(shared):
    shared.run("""
        struct Longest;
        impl CombineFn for Longest {
            type Input = (String, u64);
            type Accumulator = Option<(usize, u64)>;
            type Output = Option<u64>;
            fn create(&self) -> Self::Accumulator { None }
            fn add(&self, best: &mut Self::Accumulator, (text, id): (String, u64)) {
                self.merge(best, Some((text.len(), id)))
            }
            fn merge(&self, best: &mut Self::Accumulator, other: Self::Accumulator) {
                *best = other.max(*best)
            }
            fn extract(&self, best: Self::Accumulator) -> Option<u64> { best.map(|it| it.1) }
        }
        let longest = sql::aggregate(Longest);
        let orElse = sql::function(|town: Option<String>, n: u8| town.unwrap_or(n.to_string()));""")
    shared.run("let shout = sql::function(|text: String| text.to_uppercase());", "shout")
    query = "SELECT shout(homeTown), orElse(homeTown, id) FROM people ORDER BY id"
    assert rows(shared, query, "-o loud")[:2] == [["OSLO", "Oslo"], ["null", "2"]]
    assert rows(shared, "SELECT longest(name, id), longest(homeTown, id) FROM people") == [
        ["2", "3"]
    ]
    shared.run('let shout = sql::function(|_: String| -> i64 { panic!("hoarse") });', "shout")
    assert "`shout` changed" in shared.run("show!(loud);").table.stale
    error = refusal(shared, query)
    assert "hoarse" in error and "in the function `shout`" in error
    assert "cannot be read as u8" in refusal(shared, "SELECT orElse('a', 256)")
    assert "takes 2 arguments" in refusal(shared, "SELECT orElse('a')")
    tables = shared.run("""
        let one = p.sql("SELECT 1 AS id");
        let joined = sql::query("SELECT f(NULL, a.id) FROM a JOIN b USING (id)")
            .table("a", people).table("b", one).function("f", &orElse).build();
        show!(people.sql("SELECT MAX(id) FROM PCOLLECTION"), joined);""").tables
    assert [it.values for it in tables] == [["3"], ["1"]]
    assert "no column `x`" in shared.fail('let bad = people.sql("SELECT x FROM PCOLLECTION");')


def test_nested_values(shared):
    shared.run("""
        #[derive(Clone, Serialize, Deserialize)] struct Line { item: String, units: i32 }
        #[derive(Clone, Serialize, Deserialize)]
        struct Order { id: i64, first: Line, lines: Vec<Line>, tags: Vec<String>,
            extra: std::collections::BTreeMap<String, f64> }
        let line = |item: &str, units| Line { item: item.into(), units };
        let orders = p.create([
            Order { id: 1, first: line("a", 1), lines: vec![line("a", 1), line("b", 2)],
                tags: vec!["x".into(), "y".into()], extra: [("tip".into(), 0.5)].into() },
            Order { id: 2, first: line("c", 3), lines: vec![], tags: vec![], extra: [].into() },
        ]);""")
    query = "SELECT o.first.item, tags[2], extra['tip'], CARDINALITY(lines) FROM orders o"
    assert rows(shared, query) == [["a", "y", "0.5", "2"], ["c", "null", "null", "0"]]
    query = "SELECT id, t.tag FROM orders CROSS JOIN UNNEST(orders.tags) AS t (tag)"
    assert rows(shared, query) == [["1", "x"], ["1", "y"]]
    query = "SELECT id, tag FROM orders o LEFT JOIN UNNEST(o.tags) AS t (tag) ON TRUE"
    assert rows(shared, query)[-1] == ["2", "null"]
    query = "SELECT SUM(l.line.units) FROM orders o, UNNEST(o.lines) AS l (line)"
    assert rows(shared, query) == [["3"]]
    rows(shared, "SELECT * FROM orders", "-o same")
    back = "same.rows_as::<Order>().map(|it| (it.lines.len(), it.extra.len())).to_vec()?"
    assert shared.run(back).result == "[(2, 1), (0, 0)]"


NOON = "TIMESTAMP '2024-01-31 12:34:56'"
SPELLINGS = {
    "MOD(7, 3)": "1",
    "7 / 2": "3",
    "TRUNCATE(1.27, 1)": "1.2",
    "SIGN(-2.5)": "-1.0",
    "ROUND(PI, 2)": "3.14",
    "RAND_INTEGER(1)": "0",
    "CHAR_LENGTH('é' || 'b')": "2",
    "POSITION('b' IN 'abc')": "2",
    "OVERLAY('abc' PLACING 'X' FROM 2)": "aXc",
    "SUBSTRING('abc' FROM 2 FOR 1)": "b",
    "TRIM(LEADING 'a' FROM 'aab')": "b",
    "'abc' SIMILAR TO '%(b|d)%'": "true",
    "ELEMENT(ARRAY[5])": "5",
    "MAP['a', 1, 'b', 2]['b']": "2",
    f"FLOOR({NOON} TO HOUR)": "2024-01-31T12:00:00Z",
    f"CEIL({NOON} TO MONTH)": "2024-02-01T00:00:00Z",
    f"YEAR({NOON}) + QUARTER({NOON}) + DAYOFYEAR({NOON}) + MINUTE({NOON})": "2090",
    f"DAYOFWEEK({NOON})": "4",
    f"EXTRACT(DAY FROM {NOON} + INTERVAL '1' DAY)": "1",
    f"TIMESTAMPADD(MONTH, 1, {NOON})": "2024-02-29T12:34:56Z",
    f"TIMESTAMPADD(MINUTE, -35, {NOON})": "2024-01-31T11:59:56Z",
    f"TIMESTAMPDIFF(HOUR, {NOON}, TIMESTAMP '2024-01-31 15:00:00')": "2",
    f"TIMESTAMPDIFF(MONTH, {NOON}, TIMESTAMP '2024-03-31 12:00:00')": "1",
    f"TIMESTAMPDIFF(YEAR, {NOON}, DATE '2021-06-01')": "-2",
    "DATE '2024-02-28' + INTERVAL '2' DAY": "2024-03-01T00:00:00Z",
    f"LOCALTIMESTAMP > {NOON}": "true",
    "CAST(1 AS DECIMAL(10, 2)) / 3": "0.3333333333333333",
    "COUNTIF(true)": "1",
    "LOGICAL_AND(false)": "false",
}


def test_calcites_spellings(shared):
    found = {it: rows(shared, f"SELECT {it}")[0][0] for it in SPELLINGS}
    assert found == SPELLINGS
    assert rows(shared, "SELECT STREAM id - 2, -id, id << 3 FROM people WHERE id = 1") == [
        ["-1", "-1", "8"]
    ]


def test_integer_overflow_is_an_error(shared):
    shared.run("let big = p.create([(i64::MAX, i32::MAX), (1, 1), (i64::MIN, 0)]);")
    for query in [
        "SELECT 9223372036854775807 + 1",
        "SELECT key + 1 FROM big",
        "SELECT key - 1 FROM big",
        "SELECT -key FROM big",
        "SELECT key << 1 FROM big",
        "SELECT value * value FROM big",
        "SELECT SUM(key) FROM big WHERE key > 0",
        "SELECT SUM(key) OVER () FROM big WHERE key > 0",
        "SELECT 1 FROM big WHERE 0 < (SELECT SUM(DISTINCT key) FROM big WHERE key > 0)",
    ]:
        assert "overflow" in refusal(shared, query), query
    assert "cast" in refusal(shared, "SELECT CAST(key AS INTEGER) FROM big").lower()
    assert "division by zero" in refusal(shared, "SELECT key / value FROM big")
    assert rows(shared, "SELECT SUM(key), MAX(key) FROM big") == [["0", "9223372036854775807"]]


def test_a_long_query_is_interrupted(shared):
    shared.run("let many = p.create(0..1_000_000_i64);")
    request = shared.send("%%beam_sql\nSELECT MAX(a.value % (b.value + 1)) FROM many a, many b")
    time.sleep(1.5)
    shared.manager.interrupt_kernel()
    assert "variables and caches are as they were" in shared.wait(request, timeout=30).error
    assert rows(shared, "SELECT COUNT(*) FROM many") == [["1000000"]]


def test_a_join_and_a_sort_past_the_memory_budget(kernel):
    kernel.run("""
        ib::options().memory_budget(64 << 20).workers(2);
        let big = Pipeline::new().create(0..1500_i64)
            .flat_map(|a| (0..1000).map(move |b| (a * 1000 + b, format!("{a:020}{b:020}"))));""")
    query = """SELECT a.key FROM big a JOIN big b ON a.value = b.value AND a.key = b.key
        ORDER BY b.value DESC"""
    table = kernel.run(f"%%beam_sql\n{query}").table
    assert "of 1,500,000 rows" in table.caption
    assert table.values[:2] == ["1499999", "1499998"]
    assert kernel.run("ib::cache_size().disk > 0").result == "true"


def test_fields_that_serde_skips_now_and_then(shared):
    shared.run("""
        #[derive(Clone, Serialize, Deserialize)]
        struct Sparse { #[serde(skip_serializing_if = "Option::is_none")] a: Option<i64>, b: i64 }
        let sparse = p.create((0..5000).map(|b| Sparse { a: (b != 4000).then_some(1), b }));""")
    assert rows(shared, "SELECT COUNT(a), SUM(a), SUM(b) FROM sparse") == [
        ["4999", "4999", str(sum(range(5000)))]
    ]


def test_a_large_result_is_cached_and_pages_in_the_inspector(kernel):
    kernel.run("let p = Pipeline::new(); let xs = p.create(0..100_000_i64);")
    rows(kernel, "SELECT -value AS n FROM xs ORDER BY n", "-o negated")
    assert "[100,000 rows, cached]" in kernel.run("p").displays[0]["text/plain"].splitlines()[-1]
    assert Inspector(kernel).view("negated").column(offset=99_998) == ["-1", "0"]
    reply = kernel.run("collect!(negated, visualize_data = true)?.height()")
    assert reply.result == "100000"
