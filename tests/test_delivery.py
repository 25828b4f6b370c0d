"""What a live run acknowledges and when."""

from recording import start

# Plays steps such as `5 @3` (5 at 3 s) and `wm 11`. `held 5` fails if 5 has been acknowledged, and
# `done 5` waits until it is. It does not say that it consumes.
CHECKING = """
    #[derive(Serialize)]
    struct Checking(&'static str);

    impl UnboundedSource for Checking {
        type Output = i64;

        fn read(&self, out: &mut Feed<i64>) -> DoResult {
            let done = std::sync::Arc::new(std::sync::Mutex::new(Vec::<i64>::new()));
            let is_done = |value: i64| done.lock().unwrap().contains(&value);
            for step in self.0.split(", ") {
                match step.split_once(' ').unwrap() {
                    ("wm", at) => out.watermark(Timestamp::from_secs(at.parse()?))?,
                    ("held", value) => {
                        out.sleep("100ms")?;
                        assert!(!is_done(value.parse()?), "{step}, in {}", self.0);
                    }
                    ("done", value) => {
                        let since = std::time::Instant::now();
                        while !is_done(value.parse()?) {
                            assert!(since.elapsed().as_secs() < 30, "{step}, in {}", self.0);
                            out.sleep("5ms")?;
                        }
                    }
                    ("wrote", folder) => assert!(std::fs::read_dir(folder)?.any(|it| {
                        it.unwrap().file_type().unwrap().is_file()
                    })),
                    (value, at) => {
                        let (value, done) = (value.parse()?, done.clone());
                        out.emit(Timestamp::from_secs(at[1..].parse()?), value)?;
                        out.when_durable(move || done.lock().unwrap().push(value));
                        out.settle();
                    }
                }
            }
            Ok(())
        }
    }

    fn check(steps: &'static str, build: impl Fn(Pipeline, PCollection<i64>)) {
        let p = Pipeline::new();
        build(p, p.read_stream(Checking(steps)));
        p.run().unwrap();
    }

    /// A sink that holds nothing.
    fn discard(numbers: PCollection<i64>) {
        numbers.filter(|_| false).window_into(Window::fixed("1s")).write_text("out/none/");
    }
"""


def test_a_message_is_acknowledged_only_when_all_that_it_fed_is_written(tmp_path):
    with start(tmp_path) as kernel:
        kernel.run(f"""{CHECKING}
        let ten = || Window::fixed("10s");
        check("1 @1, held 1, 2 @12, wm 11, done 1, wrote out/a, held 2", |_, it| {{
            it.window_into(ten()).write_text("out/a/");
        }});
        check("1 @1, wm 11, held 1, wm 16, done 1", |_, it| {{
            discard(it.window_into(ten().allowed_lateness("5s")).sum_globally());
        }});
        check("1 @1, wm 11, held 1, wm 61, done 1, wrote out/b", |_, it| {{
            let sums = it.window_into(ten()).sum_globally();
            sums.window_into(Window::fixed("1m")).sum_globally().write_text("out/b/");
        }});
        check("1 @1, 2 @14, 3 @8, wm 20, held 1, wm 25, done 1, done 3", |_, it| {{
            discard(it.window_into(Window::sessions("10s")).sum_globally());
        }});
        check("1 @1, held 1, 2 @2, done 2, 3 @3, held 3", |_, it| {{
            let pairs = Trigger::repeatedly(Trigger::after_count(2));
            discard(it.window_into(Window::global().triggering(pairs)).sum_globally());
        }});
        check("1 @1, 2 @2, wm 99, held 1", |_, it| {{
            let each = Window::global().triggering(Trigger::repeatedly(Trigger::after_count(1)));
            discard(it.window_into(each.accumulating()).sum_globally());
        }});
        check("1 @1, held 1, 2 @2, done 2, 3 @3, held 3", |_, it| {{
            discard(it.map(|it| (0, it)).group_into_batches(2).map(|it| it.1[0]));
        }});
        // The main input waits for its side input, which is kept while it may be asked for.
        check("1 @1, wm 11, held 1, done 1", |p, it| {{
            let side = p.read_stream(Checking("7 @1, {"held 7, " * 10}wm 11, done 7"));
            let side = side.window_into(ten()).as_list();
            discard(it.window_into(ten()).map_with(side, |it, side| it + side[0]));
        }});
        // One source is not held up by what another feeds.
        check("1 @1, done 1", |p, it| {{
            discard(it);
            let other = p.read_stream(Checking("7 @1, held 7, held 7"));
            other.window_into(ten()).write_text("out/c/");
        }});""")


def test_a_run_says_what_it_drops_and_what_it_can_never_acknowledge(tmp_path):
    consuming = CHECKING.replace(
        "type Output = i64;", "type Output = i64; fn consumes(&self) -> bool { true }"
    )
    with start(tmp_path) as kernel:
        warnings = kernel.run(f"""{consuming}
        check("wm 11, 1 @1, done 1", |_, it| {{
            discard(it.window_into(Window::fixed("10s")).sum_globally());
        }});
        check("1 @1, held 1", |p, it| {{
            discard(p.create([1]).map_with(it.as_list(), |it, _| it));
        }});""").stderr
    assert "dropped 1 element as late so far" in warnings
    assert "for ever, since the global window never expires" in warnings


def test_a_query_holds_the_messages_of_its_open_windows(tmp_path):
    with start(tmp_path) as kernel:
        kernel.run(f"""{CHECKING}
        #[derive(Clone, Serialize, Deserialize)]
        struct Total {{ n: i64 }}
        check("1 @1, held 1, 2 @12, wm 11, done 1, held 2", |_, it| {{
            let rows = it.map(|n| Total {{ n }}).window_into(Window::fixed("10s"));
            discard(rows.sql("SELECT SUM(n) AS n FROM PCOLLECTION").map(|_| 0));
        }});""")
