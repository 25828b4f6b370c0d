"""What the kernel answers the inspector, beside the same worked out in Python."""

import json
import math
import random
import time
import xml.etree.ElementTree as ElementTree
from collections import Counter

import pytest
from conversation import Kernel
from inspecting import VIEW, Inspector, Refused, View, by, where
from recording import eventually, start

# Enough for several parts, and for estimates.
ROWS = 250_000
THINGS = f"""
    #[derive(Clone, Serialize, Deserialize)]
    struct Thing {{
        big: i64, huge: u128, size: Option<f64>, url: String, kind: Option<String>,
        pair: (u8, Vec<u16>),
    }}
    fn thing(n: u64) -> Thing {{
        let x = n * 2_654_435_761 % 1_000_003;
        let size = if n == 1 {{ f64::NAN }} else {{ (x % 4000) as f64 / 4.0 - 100.0 }};
        let kinds = ["", "Ärger", "Tide", "tideway", "tideways"];
        Thing {{
            big: (i64::MAX - x as i64) * if n % 2 == 0 {{ 1 }} else {{ -1 }},
            huge: u128::MAX - u128::from(x % 1000),
            size: (n % 7 != 0).then_some(size),
            url: format!("https://{{}}.example/page/{{x}}", ["a", "bb"][(x % 2) as usize]),
            kind: kinds.get((x % 6) as usize).map(|it| it.to_string()),
            pair: ((x % 3) as u8, vec![(x % 300) as u16; (x % 4) as usize]),
        }}
    }}
    let things = Pipeline::new().create(0..{ROWS}_u64).map(thing);
"""


def thing(n):
    x = n * 2_654_435_761 % 1_000_003
    return {
        "big": (2**63 - 1 - x) * (-1 if n % 2 else 1),
        "huge": 2**128 - 1 - x % 1000,
        "size": None if n % 7 == 0 else math.nan if n == 1 else x % 4000 / 4 - 100,
        "url": f"https://{['a', 'bb'][x % 2]}.example/page/{x}",
        "kind": ["", "Ärger", "Tide", "tideway", "tideways", None][x % 6],
        "pair": (x % 3, [x % 300] * (x % 4)),
    }


@pytest.fixture(scope="module")
def things(tmp_path_factory):
    with Kernel(tmp_path_factory.mktemp("things")) as kernel:
        kernel.run(THINGS)
        yield Inspector(kernel).view("things"), [thing(n) for n in range(ROWS)]


def indexes(page):
    return [row["index"] for row in page["rows"]]


@pytest.mark.xdist_group("things")
class TestOnManyRows:
    def test_pages_of_a_sort_are_those_of_a_whole_stable_sort(self, things):
        view, model = things
        rng = random.Random(1)
        for column in model[0]:
            values = {n: it[column] for n, it in enumerate(model) if it[column] is not None}
            values |= {1: math.inf} if column == "size" else {}
            nulls = [n for n in range(ROWS) if n not in values]
            for descending in [False, True]:
                order = sorted(values, key=values.get, reverse=descending) + nulls
                for offset in [0, len(values) - 500, *rng.sample(range(ROWS), 4)]:
                    page = view.page(offset, 1000, sort=by(column, descending))
                    assert indexes(page) == order[offset : offset + 1000], (column, offset)
        assert view.column(sort=by("big", True), limit=1) == [str(2**63 - 1)]

    def test_searches_and_filters_keep_the_right_rows(self, things):
        view, model = things
        big, size = model[200_001]["big"], lambda it: math.nan if it["size"] is None else it["size"]
        for narrowing, keeps in [
            ({"search": "TIDEW"}, lambda it: "tidew" in (it["kind"] or "")),
            ({"search": "äRG"}, lambda it: it["kind"] == "Ärger"),
            # Not across the end of one row and the start of the next.
            ({"search": "1https"}, lambda it: False),
            ({"search": str(big)}, lambda it: it["big"] == big),
            ({"filters": where("big", "≥", big)}, lambda it: it["big"] >= big),
            ({"filters": where("huge", "=", 2**128 - 2)}, lambda it: it["huge"] == 2**128 - 2),
            ({"filters": where("size", "<", "-99.5")}, lambda it: size(it) < -99.5),
            ({"filters": where("size", "is missing")}, lambda it: it["size"] is None),
            ({"filters": where("kind", "≠", "Tide")}, lambda it: it["kind"] not in ("Tide", None)),
            ({"filters": where("pair", "contains", 299)}, lambda it: 299 in it["pair"][1]),
            (
                {"search": "/77", "filters": where("kind", "=", "") + where("big", ">", 0.5)},
                lambda it: "/77" in it["url"] and it["kind"] == "" and it["big"] > 0,
            ),
        ]:
            kept = [n for n, it in enumerate(model) if keeps(it)]
            page = view.page(None, 1000, **narrowing)
            assert (page["matches"], indexes(page)) == (len(kept), kept[-1000:]), narrowing
            kept.sort(key=lambda n: model[n]["url"])
            assert indexes(view.page(sort=by("url"), **narrowing)) == kept[:100], narrowing
        with pytest.raises(Refused, match='"ten" is not a number'):
            view.page(filters=where("size", "<", "ten"))
        with pytest.raises(Refused, match="no column `sise`"):
            view.page(sort=by("sise"))

    def test_the_overview_is_exact_unless_it_says_so(self, things):
        view, model = things
        overview = view.overview()
        bigs = [it["big"] for it in model]
        assert overview["big"]["range"] == [str(min(bigs)), str(max(bigs))]
        assert overview["huge"]["range"] == [str(2**128 - 1000), str(2**128 - 1)]
        kinds, kind = Counter(it["kind"] for it in model), overview["kind"]
        assert (kind["missing"], kind["distinct"], kind["isEstimate"]) == (
            kinds.pop(None),
            5,
            False,
        )
        assert kind["top"] == [list(it) for it in kinds.most_common()]
        url = overview["url"]
        assert url["isEstimate"] and url["distinct"] == pytest.approx(ROWS, rel=0.05)
        assert [count for _, count in url["top"]] == [1] * 5

        sizes = [it["size"] for n, it in enumerate(model) if n != 1 and it["size"] is not None]
        size, (bins, counts) = overview["size"], overview["size"]["histogram"]
        assert (size["odd"], size["mean"]) == (1, pytest.approx(sum(sizes) / len(sizes)))
        expected = Counter((x - bins["start"]) // bins["width"] for x in sizes)
        assert dict(enumerate(counts)) == expected
        assert view.overview(filters=where("kind", "=", "Tide"))["kind"]["top"] == [
            ["Tide", kinds["Tide"]]
        ]

    def test_bars_are_of_every_row_and_points_are_a_sample(self, things):
        view, model = things
        chart = view.chart(x="kind", y="size", facet="pair", filters=where("size", "≥", 0))
        sums, labels = Counter(), [*chart["x"]["labels"], "other", None]
        for group in chart["groups"]:
            sums[labels[group["x"]]] += group["sum"]
        for it in model:
            sums[it["kind"]] -= it["size"] if (it["size"] or 0) > 0 else 0
        assert set(sums.values()) == {0}
        points = view.chart(x="big", y="size", points=True)
        assert points["rows"] == ROWS and 2500 < len(points["points"]) < 3500


def test_the_outline_follows_runs_edits_and_staleness(kernel):
    inspector = Inspector(kernel)
    kernel.run("let k = 2_u64;", "k")
    scale = "let p = Pipeline::new(); let xs = p.create(0..10_u64).map(move |x| x * k);"
    kernel.run(scale, "xs")
    nap = "std::thread::sleep(std::time::Duration::from_millis(5))"
    kernel.run(f'let total = xs.apply("slow sum", |xs| xs.map(|x| {{ {nap}; x }}).sum_globally());')
    kernel.run("Pipeline::new().create([1]);")
    assert [it["name"] for it in inspector.pipelines()] == ["p", None]
    total = inspector.steps()["total"]
    assert (total["type"], total["state"], total["rows"]) == ("u64", "not cached", None)

    assert inspector.view("total").column() == ["90"]
    steps = inspector.pipelines()[0]["steps"]
    assert (steps[1]["rows"], steps[-1]["rows"], steps[-1]["state"]) == (10, 1, "cached")
    assert (steps[2]["composite"]["name"], steps[2]["label"]) == ("slow sum", "map")
    assert steps[2]["seconds"] >= 0.05

    kernel.run("let k = 3_u64;", "k")
    view = inspector.view("total")
    assert view.column() == ["90"] and "`k`" in view.status["stale"]
    assert inspector.steps()["total"]["state"] == "stale"
    kernel.run(scale, "xs")
    assert view.page() is None and view.status["state"] == "gone"
    view = inspector.view("total")
    assert view.column() == ["135"] and view.status["stale"] is None


def test_an_output_never_shows_other_data_than_it_was_made_from(counted):
    saved = counted.run("show!(words, n = 2);").displays[0][VIEW]
    assert [row["cells"] for row in saved["content"]["rows"]] == [["The"], ["cat"]]
    view = View(Inspector(counted), saved["subject"])
    assert view.column(sort=by("value")) == ["The", "cat", "end", "the"]
    (counted.folder / "a.txt").write_text("other words")
    assert view.page() is None and view.status["state"] == "changed"


def test_questions_are_answered_during_a_cell_and_after_a_crash(kernel):
    kernel.run("let xs = Pipeline::new().create(0..5000); let bad = xs.map(|x| 1 / (x - 7));")
    inspector = Inspector(kernel)
    view, bad = inspector.view("xs"), inspector.view("bad")
    kernel.send("""
        std::fs::write("started", "")?;
        while !std::fs::exists("go")? { std::thread::sleep(std::time::Duration::from_millis(5)) }
        std::process::abort();
    """)
    eventually((kernel.folder / "started").exists)
    assert view.column(offset=4998) == ["4998", "4999"]
    assert bad.page() is None and bad.status["state"] == "failed"
    assert "divide by zero" in bad.status["detail"] and "cell-" not in bad.status["detail"]

    (kernel.folder / "go").touch()
    assert kernel.client.get_shell_msg(timeout=60)["content"]["ename"] == "Crash"
    assert view.page() is None and view.status["state"] == "gone"
    kernel.run("%recover")
    assert inspector.view("xs").column(limit=2) == ["0", "1"]


def test_columns_that_do_not_fit_the_budget_are_refused_and_pages_still_come(kernel):
    kernel.run("""
        ib::options().memory_budget(2 << 20);
        let xs = Pipeline::new().create(0..400_000_u64).map(|x| x + 1);
    """)
    view = Inspector(kernel).view("xs")
    assert view.column(offset=399_999) == ["400000"]
    with pytest.raises(Refused, match="memory_budget"):
        view.page(sort=by("value"))
    kernel.run("ib::options().memory_budget(1 << 30);")
    assert view.column(sort=by("value", True), limit=1) == ["400000"]
    assert int(kernel.run("ib::cache_size().memory").result) > 400_000 * 8
    assert kernel.run("ib::clear_cache(); ib::cache_size().memory").result == "0"


def test_a_stream_is_followed_and_only_recorded_on_request(tmp_path):
    with start(tmp_path) as kernel:
        kernel.run("""
            ib::options().enable_recording_replay(false);
            let p = Pipeline::new();
            let ticks = p.generate_sequence(Sequence::every("1ms"));
            let counts = ticks.window_into(Window::fixed("1000000h")).count_globally();
        """)
        inspector = Inspector(kernel)
        view, pipeline = inspector.view("ticks", windowInfo=True), inspector.pipelines()[0]["id"]
        assert view.page() is None and view.status["state"] == "unrecorded"

        inspector.ask("recording", pipeline=pipeline, action="start")
        eventually(lambda: view.page(None)["skipped"] > 0)
        page = view.page(None)
        assert view.status["state"] == "live" and page["columns"][1]["name"] == "event_time"
        view.subject["stop"] = True
        stopped = view.page(None)
        time.sleep(0.2)
        assert view.page(None) == stopped and view.status["state"] == "stopped"

        inspector.ask("recording", pipeline=pipeline, action="stop")
        elements = inspector.pipelines()[0]["recording"]["elements"]
        view.subject |= {"stop": False, "attempt": 1}
        eventually(lambda: view.page() and view.status["state"] == "ready")
        assert (view.page()["total"], view.column(limit=2)) == (elements, ["0", "1"])
        counts = inspector.view("counts")
        eventually(lambda: counts.page() and counts.status["state"] == "ready")
        assert counts.page()["cutShortFrom"] == 0 and "cut short" in counts.status["remarks"][0]

        inspector.ask("recording", pipeline=pipeline, action="clear")
        inspector.ask("recording", pipeline=pipeline, action="start")
        assert view.page(None) and view.status["state"] == "live"
        kernel.run("ib::recordings::clear(p)?;")
        assert view.page() is None and view.status["state"] == "unrecorded"


def test_visualize_data_has_a_static_picture_of_the_whole_collection(kernel):
    reply = kernel.run("""
        #[derive(Clone, Serialize, Deserialize)]
        struct Odd { #[serde(rename = "<b>&")] text: String, x: u32 }
        let odd = Pipeline::new().create(0..5000).map(|x| Odd { text: "</text>\\0".into(), x });
        show!(odd, n = 2, visualize_data = true);
        show!(odd.filter(|_| false), visualize_data = true);
    """)
    _, overview, _, empty = reply.displays
    assert len(reply.tables[0].rows) == 2
    texts = [it.text for it in ElementTree.fromstring(overview["image/svg+xml"]).iter()]
    assert {"odd: overview of 5,000 rows, 2 columns", "<b>&", "</text> ", "4999"} <= set(texts)
    assert "x: u32, 0 missing, 5,000 distinct, from 0 to 4999" in overview["text/plain"]
    assert "overview of 0 rows, 2 columns" in empty["text/plain"]
    assert len(json.dumps(reply.displays)) < 100_000


def test_flat_elements_and_those_whose_type_changes_late_are_sorted(kernel):
    kernel.run("""
        #[derive(Clone, Serialize, Deserialize)]
        #[serde(untagged)]
        enum Either { Number(u32), Text(String) }
        let numbers = Pipeline::new().create(0..70_000_u32);
        let flat = numbers
            .with_timestamps(|n| Timestamp::from_secs((*n).into()))
            .map(|n| ((n % 3 > 0).then(|| format!("k{}", n % 3)), n));
        let mixed = numbers.map(|n| match n {
            69_999 => Either::Text("last".into()),
            _ => Either::Number(n),
        });
    """)
    inspector = Inspector(kernel)
    flat = inspector.view("flat", windowInfo=True)
    assert flat.page(69_000, filters=where("value", "≥", 0)) == flat.page(69_000)
    first, second = flat.page(sort=by("event_time", True), limit=2)["rows"]
    assert first["cells"][:4] == [None, "69999", "1970-01-01T19:26:39Z", None]
    assert second["cells"][:2] == ["k2", "69998"]
    assert inspector.view("mixed").column(sort=by("value"), limit=2) == ['"last"', "0"]
