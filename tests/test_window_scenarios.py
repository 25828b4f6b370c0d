"""Windows, triggers and several outputs, as a notebook meets them."""

SECS = "fn at(secs: i64) -> Timestamp { Timestamp::from_secs(secs) }\nlet p = Pipeline::new();"


def column(table, name):
    return [row[table.names.index(name)] for row in table.rows]


def test_a_late_element_is_dropped_and_the_output_says_so(kernel):
    reply = kernel.run(f"""{SECS}
        let script = TestStream::new().element(at(1), 1).watermark(at(11)).element(at(2), 100);
        let sums = p.test_stream(script).window_into(Window::fixed("10s")).sum_globally();
        show!(sums)""")
    assert reply.table.values == ["1"]
    for shown in (reply, kernel.run("show!(sums)")):
        assert "1 element dropped as late" in shown.displays[0]["text/html"]


def test_an_expiring_window_emits_what_its_trigger_has_not(kernel):
    reply = kernel.run(f"""{SECS}
        let script = TestStream::new().elements((1..5).map(|it| (at(it), it))).watermark(at(20));
        let fives = Window::fixed("10s").triggering(Trigger::repeatedly(Trigger::after_count(5)));
        let panes = p.test_stream(script).window_into(fives).count_globally().reify_windows();
        show!(panes.map(|(context, count)| (count, context.pane.is_last)))""")
    assert reply.table.rows == [["4", "true"]]


def test_sessions_merge_under_an_early_trigger(kernel):
    reply = kernel.run(f"""{SECS}
        let script = TestStream::new().elements([1, 15, 8].map(|it| (at(it), ('k', it))));
        let each = Trigger::after_watermark().early(Trigger::after_count(1));
        let sessions = Window::sessions("10s").triggering(each).accumulating();
        let panes = p.test_stream(script).window_into(sessions).sum_per_key().reify_windows();
        show!(panes.map(|(it, (_, sum))| {{
            (it.window.end.as_secs(), sum, format!("{{:?}}", it.pane.timing))
        }}))""")
    assert reply.table.rows == [
        ["11", "1", "Early"],
        ["25", "15", "Early"],
        ["25", "24", "Early"],
        ["25", "24", "OnTime"],
    ]


def test_groupings_that_would_lose_data_or_never_emit_are_refused(kernel):
    kernel.run(f"""{SECS}
        let stream = p.test_stream(TestStream::new().elements([1, 2, 4].map(|it| (at(it), it))));
        fn once() -> Window {{ Window::fixed("10s").triggering(Trigger::after_count(2)) }}""")
    assert "allow_unsafe_triggers" in kernel.fail("stream.window_into(once()).sum_globally();")
    allowed = "show!(stream.window_into(once().allow_unsafe_triggers()).sum_globally())"
    assert kernel.run(allowed).table.values == ["3"]
    assert "never" in kernel.fail("stream.sum_globally();")


def test_window_info_leaves_fields_of_the_same_names_alone(kernel):
    plain = kernel.run(f"""{SECS}
        #[derive(Clone, Serialize, Deserialize)]
        struct Event {{ event_time: i64, window_start: String }}
        let events = p.create([Event {{ event_time: 7, window_start: "mine".into() }}])
            .with_timestamps(|_| at(65)).window_into(Window::fixed("1m"));
        show!(events)""").table
    assert (plain.names, plain.rows) == (["event_time", "window_start"], [["7", "mine"]])
    table = kernel.run("""
        ib::options().display_timezone("Asia/Tokyo")?.display_timestamp_format("%H:%M:%S")?;
        show!(events, include_window_info = true)""").table
    assert len(set(table.names)) == len(table.names)
    assert column(table, "event_time") + column(table, "window_start") == ["7", "mine"]
    assert table.rows[0][2:5] == ["09:01:05", "09:01:00", "09:02:00"]


def test_a_step_with_two_outputs_runs_once_for_both(kernel):
    first = kernel.run("""
        let (even, odd) = Pipeline::new().create(0..4).fork(|x, out| {
            println!("ran");
            if x % 2 == 0 { out.first(x) } else { out.second(x.to_string()) }
        });
        show!(even)""")
    second = kernel.run("show!(odd)")
    assert (first.table.values, second.table.values) == (["0", "2"], ["1", "3"])
    assert (first.stdout + second.stdout).count("ran") == 4


def test_a_sink_replaces_its_own_shards_and_nothing_else(kernel):
    out = kernel.folder / "out"
    out.mkdir()
    (out / "totals-notes.txt").write_text("mine")

    def write(size, step="x"):
        return f"""{SECS}
            p.create([1_i64, 61]).with_timestamps(|&x| at(x)).map(|x| {step})
                .window_into(Window::fixed("{size}")).sum_globally().write_text("out/totals");
            p.run()?;"""

    def files():
        return sorted(path.read_text() for path in out.glob("totals*"))

    kernel.run(write("1m"), "cell")
    assert files() == ["1\n", "61\n", "mine"]
    kernel.run(write("1h"), "cell")
    assert files() == ["62\n", "mine"]
    assert "divide by zero" in kernel.fail(write("1m", "x / (x - 61)"), "cell")
    assert files() == ["62\n", "mine"]
