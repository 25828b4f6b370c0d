"""Pipelines that have to give the same rows, windows and panes on every engine."""

PRELUDE = """
fn at(seconds: i64) -> Timestamp { Timestamp::from_secs(seconds) }

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Sale { shop: String, cents: i64, at: Timestamp }

fn sales(p: Pipeline) -> PCollection<Sale> {
    p.create(0..3000_i64).map(|n| Sale {
        shop: format!("shop {}", n * n % 7),
        cents: n * 37 % 1000,
        at: Timestamp::from_millis(n * n % 9973 * 7 + n / 1000 * 200_000),
    })
}

fn pairs(p: Pipeline) -> PCollection<(String, i64)> {
    sales(p).with_timestamps(|sale| sale.at).map(|sale| (sale.shop, sale.cents))
}

fn script(p: Pipeline) -> PCollection<(String, i64)> {
    let script = TestStream::new()
        .elements([(at(1), 1), (at(2), 2), (at(3), 4), (at(12), 8)])
        .watermark(at(11))
        .element(at(4), 16)
        .elements([(at(13), 32), (at(25), 64)])
        .watermark(at(31))
        .element(at(32), 128);
    p.test_stream(script).map(|n: i64| ("k".to_string(), n))
}

/// Equal whatever its case, but serialized as it was written.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Caseless(String);
impl PartialEq for Caseless {
    fn eq(&self, other: &Self) -> bool { self.0.eq_ignore_ascii_case(&other.0) }
}
impl Eq for Caseless {}
impl std::hash::Hash for Caseless {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) { self.0.to_lowercase().hash(state) }
}

struct Halves;
impl WindowFn for Halves {
    fn assign(&self, time: Timestamp) -> Vec<Interval> {
        let (start, end) = if time < at(100) { (0, 100) } else { (100, 1000) };
        vec![Interval { start: at(start), end: at(end) }]
    }
}

/// Reports its sum five seconds into each window, again two seconds later, and at its end.
struct Reporter;
impl StatefulDoFn for Reporter {
    type Key = String;
    type Value = i64;
    type State = i64;
    type Output = (String, String, i64);

    fn process(&self, value: i64, scope: &mut KeyScope<Self>) -> DoResult {
        if *scope.state == 0 {
            scope.set_timer("first", at(scope.context.window.start.as_secs() + 5));
            scope.set_timer("cleared", at(scope.context.window.start.as_secs() + 6));
        }
        *scope.state += value + 1;
        Ok(())
    }

    fn on_timer(&self, name: &str, scope: &mut KeyScope<Self>) -> DoResult {
        if name == "first" {
            scope.clear_timer("cleared");
            scope.set_timer("second", at(scope.context.timestamp.as_secs() + 2));
        }
        scope.emit((scope.key.clone(), name.to_string(), *scope.state));
        Ok(())
    }

    fn on_window_expiry(&self, scope: &mut KeyScope<Self>) -> DoResult {
        self.on_timer("expiry", scope)
    }
}

#[gpu]
fn triple(x: i64) -> i64 { 3 * x }
"""

SORTED = ".map_values(|mut all: Vec<_>| { all.sort(); all })"
EARLY_AND_LATE = """Window::fixed("10s").allowed_lateness("1m").triggering(
    Trigger::after_watermark().early(Trigger::after_count(2)).late(Trigger::after_count(1)))"""
TUMBLE = """SELECT shop, TUMBLE_START(at, INTERVAL '1' MINUTE) AS minute, SUM(cents) AS cents
    FROM PCOLLECTION GROUP BY shop, TUMBLE(at, INTERVAL '1' MINUTE)"""

# Each is an expression in `p`.
CASES = {
    "element-wise": "sales(p).filter(|it| it.cents < 30).reshuffle().map(|it| (it.shop, it.at))",
    "microseconds": "p.create([1_i64, 999, 1001]).with_timestamps(|n| Timestamp::from_micros(*n))"
    ".reshuffle()",
    "group": f"pairs(p).group_by_key(){SORTED}",
    "equal keys": 'p.create(["a", "A", "b"].map(|it| Caseless(it.into()))).count_per_element()'
    ".map(|(key, n)| (key.0.to_lowercase(), n))",
    "combine": "pairs(p).sum_per_key().values().sum_globally()",
    "combine nothing": "pairs(p).filter(|_| false).count_globally()",
    "flatten and join": "{ let all = pairs(p); let sums = all.flatten([all]).sum_per_key();"
    " sums.join(all.count_per_key()) }",
    "gpu": "pairs(p).values().gpu_map(triple).sum_globally()",
    "side inputs": "{ let all = pairs(p); let side = all.count_per_key().as_map()"
    ".and(all.count_globally().as_singleton());"
    " all.sum_per_key().map_with(side, |(k, sum), (counts, n)| (sum, counts[&k], **n)) }",
    "windowed side input": '{ let all = pairs(p).window_into(Window::fixed("1m"));'
    " all.sum_per_key().map_with(all.count_globally().as_singleton(), |it, n| (it, *n)) }",
    "fixed": 'pairs(p).window_into(Window::fixed("1m").offset("7s")).sum_per_key()',
    "sliding": 'pairs(p).window_into(Window::sliding("1m", "20s")).count_globally()',
    "sessions": 'pairs(p).window_into(Window::sessions("5s")).sum_per_key().count_per_key()',
    "sessions on a stream": 'script(p).window_into(Window::sessions("9s")).sum_per_key()',
    "custom windows": "pairs(p).window_into(Window::custom(Halves)).sum_per_key()",
    "earliest": 'pairs(p).window_into(Window::fixed("1m")'
    ".timestamp_combiner(TimestampCombiner::Earliest)).count_per_key()",
    "late data": 'script(p).window_into(Window::fixed("10s")).sum_per_key()',
    "discarding": f"script(p).window_into({EARLY_AND_LATE}).sum_per_key()",
    "accumulating": f"script(p).window_into({EARLY_AND_LATE}.accumulating()).sum_per_key()",
    "count trigger": "script(p).window_into(Window::global()"
    ".triggering(Trigger::repeatedly(Trigger::after_count(3)))).sum_per_key()",
    "state": "pairs(p).group_into_batches(100).map(|(k, all)| (k, all.len()))"
    ".window_into(Window::global()).count_per_element()",
    "timers": 'pairs(p).window_into(Window::fixed("1m")).stateful_par_do(Reporter)',
    "timers on a stream": 'script(p).window_into(Window::fixed("10s")).stateful_par_do(Reporter)',
    "sql": 'sales(p).sql("SELECT shop, AVG(cents) AS mean FROM PCOLLECTION GROUP BY shop")',
    "sql on windows": 'sales(p).with_timestamps(|it| it.at).window_into(Window::fixed("1m"))'
    '.sql("SELECT shop, cents FROM PCOLLECTION ORDER BY cents DESC, shop LIMIT 2")',
    "sql on a stream": "script(p).map(|(shop, cents)| Sale { shop, cents, at: at(0) })"
    ".flat_map_into(|it, out| out.emit(Sale { at: out.timestamp(), ..it }))"
    f'.sql("{TUMBLE}")',
    "sql lookup": 'sql::query("SELECT COUNT(*) AS n FROM a JOIN b ON a.cents = b.cents")'
    '.table("a", sales(p).with_timestamps(|it| it.at).window_into(Window::fixed("1m")))'
    '.table("b", sales(p).filter(|it| it.cents < 100)).build()',
}

# By case and runner, why the launch is refused.
REFUSED = {
    ("sessions on a stream", "prism"): "sessions that only touch",
    ("sessions", "prism"): "sessions that only touch",
    ("discarding", "prism"): "under early and late triggers",
    ("accumulating", "prism"): "under early and late triggers",
    ("timers on a stream", "prism"): "windows that have expired",
}


def rows(kernel, case, runner):
    """The case's rows with their timestamps, windows and panes, sorted."""
    reply = kernel.run(f"""
        let out = {{ let p = Pipeline::new(); {CASES[case]} }};
        let out = out.flat_map_into(|it, out| out.emit(format!("{{it:?}} {{:?}}", out.context())));
        let mut rows = [Runner::embedded(), {runner}].map(|on| out.to_vec_with(|it| it.runner(on)));
        for rows in &mut rows {{
            let rows = rows.as_mut().map_err(|error| error.clone())?;
            rows.sort();
            println!("{{}}\\n--", rows.join("\\n"));
        }}""")
    embedded, theirs, _ = (part.strip().splitlines() for part in reply.stdout.split("--\n"))
    return embedded, theirs
