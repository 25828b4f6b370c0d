"""What is computed again, what is cached, and what is computed in the background."""

from pathlib import Path

CALLS = """
    use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
    static CALLS: AtomicU64 = AtomicU64::new(0);
    fn slow(x: u64) -> u64 {
        CALLS.fetch_add(1, SeqCst);
        (0..40).fold(x, |y, _| std::hint::black_box(y * 3 % 1_000_003))
    }
    fn calls() -> u64 { CALLS.swap(0, SeqCst) }
    let p = Pipeline::new();
"""
WAIT = 'while !std::path::Path::new("go").exists() { std::thread::yield_now() }'


def test_editing_after_a_slow_step_does_not_run_it_again(kernel):
    kernel.run(CALLS)
    kernel.run(
        "let slowed = p.create(0..30_000).flat_map(|x| x * 1000..x * 1000 + 1000).map(slow);"
    )
    kernel.run("show!(slowed.map(|x| x % 2).sum_globally());", "after")
    assert kernel.run("calls()").result == "30000000"
    total = kernel.run("show!(slowed.map(|_| 1_u64).sum_globally());", "after").table.values
    assert (total, kernel.run("calls()").result) == (["30000000"], "0")


def test_within_a_cell_only_what_was_edited_runs_again(kernel):
    kernel.run(CALLS)
    code = "let k = 1; let a = p.create(0..9).map(move |x| slow(x + k)); show!(a.map(|x| x + 1));"
    for source, calls in [
        (code, "9"),
        (code.replace("x + 1", "x + 2"), "0"),
        (code.replace("k = 1", "k = 2"), "9"),
        (code.replace("k = 1", "k = 2"), "9"),
    ]:
        kernel.run(source, "cell")
        assert kernel.run("calls()").result == calls
    kernel.run("show!(a, force_compute = true);")
    assert kernel.run("calls()").result == "9"


def test_a_statement_that_reads_the_world_is_never_reused(kernel):
    code = 'let p = Pipeline::new(); let xs = p.create([std::fs::read_to_string("f")?]); xs //'
    for text in ["a", "b"]:
        (kernel.folder / "f").write_text(text)
        assert kernel.run(code + text, "cell").table.values == [text]


def test_n_stops_early_only_where_that_is_safe(kernel):
    kernel.run(CALLS + "let xs = p.create(0..5_000_000).map(slow);")
    assert "first 3 of at least" in kernel.run("show!(xs, n = 3);").table.caption
    assert int(kernel.run("calls()").result) < 1000
    assert kernel.run("show!(xs.count_globally(), n = 1);").table.values == ["5000000"]


def test_the_cache_spills_evicts_and_retires(kernel):
    kernel.run(CALLS + "ib::options().memory_budget(3_000_000);")
    make = "let {} = p.create(0..250_000).map(slow);"
    for name in "abc":
        kernel.run(make.format(name) + f"let total_{name} = {name}.to_vec()?.len();", name)
    size = "let size = ib::cache_size(); (size.memory <= 3_000_000, size.disk > 0, calls())"
    assert kernel.run(size).result == "(true, true, 750000)"
    assert "cached on disk" in kernel.run("p").result
    assert kernel.run("(a.to_vec()? == c.to_vec()?, calls())").result == "(true, 0)"
    kernel.run("ib::options().disk_budget(0);")
    assert kernel.run("(a.to_vec()?.len(), calls())").result == "(250000, 250000)"
    kernel.run("", "next", deleted=["a", "b", "c"])
    assert kernel.run("ib::cache_size()").result == "CacheSize { memory: 0, disk: 0 }"


def test_a_type_that_serde_skips_a_part_of_is_never_spilled(kernel):
    kernel.run("""
        #[derive(Clone, Serialize, Deserialize)] struct Inner { #[serde(skip)] n: u64 }
        #[derive(Clone, Serialize, Deserialize)] struct Outer(Inner);
        let xs = Pipeline::new().create(0..9).map(|n| Outer(Inner { n }));
        xs.to_vec()?;
        ib::options().memory_budget(0);
    """)
    assert "`Outer`" in kernel.fail("xs.to_vec()?.len()")
    assert kernel.run("xs.map(|x| x.0.n).sum_globally()").table.values == ["36"]


def test_compute_runs_in_the_background_and_only_once(kernel):
    kernel.run(CALLS + f"let xs = p.create(0..100).map(|x| {{ {WAIT} slow(x) }});")
    started = kernel.run("let job = ib::compute(xs);")
    assert "<progress" in str(started.messages)
    assert kernel.run("job.is_done()").result == "false"
    assert "running" in kernel.run("p").result

    def release(message):
        if "<progress" in str(message["content"]):
            (kernel.folder / "go").touch()

    reply = kernel.wait(kernel.send("(collect!(xs)?.height(), calls())"), seen=release)
    assert reply.result == "(100, 100)"

    kernel.run("let job = ib::compute(p.create([1]).flat_map(|_| 0_u64..).count_globally());")
    assert "interrupted" in kernel.fail("job.cancel(); job.wait()?;")


def test_watch_names_collections_inside_other_values(kernel):
    kernel.run("""
        let p = Pipeline::new();
        let parts = vec![p.create([1]), p.create([2, 3])];
        ib::watch("parts", &parts);
    """)
    assert "parts[1] = create" in kernel.run("p.show_graph();").displays[0]["text/plain"]
    captions = [table.caption for table in kernel.run("show!(parts);").tables]
    assert captions == ["parts[0]: 1 row", "parts[1]: 2 rows"]


def test_the_first_cell_of_a_kernel_is_cached_like_any_other(kernel):
    kernel.run("let a = Pipeline::new().create([1]).map(|x| x + 1); show!(a)")
    assert "cached" in kernel.run("show!(a)").table.caption


def test_a_generic_step_is_not_served_from_the_cache_of_another_type(kernel):
    kernel.run("type Number = i64;", "type")
    step = "let halves = Pipeline::new().create([3]).map(|x| x as Number / 2 as Number);"
    assert kernel.run(f"{step} show!(halves)", "step").table.values == ["1"]
    kernel.run("type Number = f64;", "type")
    assert kernel.run("show!(halves)").table.stale
    assert kernel.run(f"{step} show!(halves)", "step").table.values == ["1.5"]


def test_force_compute_renews_what_follows(kernel):
    kernel.run("""
        static RUNS: std::sync::atomic::AtomicU32 = std::sync::atomic::AtomicU32::new(0);
        let runs = Pipeline::new().create([0])
            .map(|_| RUNS.fetch_add(1, std::sync::atomic::Ordering::Relaxed));
        let next = runs.map(|it| it + 10);""")
    assert kernel.run("show!(next)").table.values == ["10"]
    assert kernel.run("show!(runs, force_compute = true)").table.values == ["1"]
    assert kernel.run("show!(next)").table.values == ["11"]


def test_a_collection_that_is_read_again_comes_back_from_disk(kernel):
    def compute(name):
        kernel.run(f"""let {name} = p.create(0..1000_u64).flat_map(|it| [it; 1000]);
            ib::compute({name}).wait()?;""")

    def read(name):
        """Gives the bytes that were read from files for it."""
        before = int(io.read_text().split()[1])
        assert kernel.run(f"{name}.sum_globally()").table.values == ["499500000"]
        return int(io.read_text().split()[1]) - before

    # There is room for two.
    start = "ib::options().memory_budget(40 << 20); let p = Pipeline::new(); std::process::id()"
    io = Path(f"/proc/{kernel.run(start).result}/io")
    for name in "abc":
        compute(name)
    assert [read(name) > 4e6 for name in "abcabc"] == [True, False, False] * 2
    assert [read(name) > 4e6 for name in "aaa"] == [True, True, False]
