"""Jobs on a real Prism, and on a real Flink with two task managers."""

import os
import random
import signal
from collections import Counter
from pathlib import Path
from uuid import uuid4

import psutil
import pytest
import runner_suite
from examples import run_example
from recording import eventually, start
from services.flink import ask
from services.kafka import Message

PATIENCE = 240


@pytest.fixture(scope="module")
def shared(tmp_path_factory, pubsub):
    """Its runners, and so their workers, have its environment."""
    with start(tmp_path_factory.mktemp("runners"), PUBSUB_EMULATOR_HOST=pubsub.host) as kernel:
        kernel.run(runner_suite.PRELUDE)
        kernel.run("""
            let cluster = ib::clusters::local().task_managers(2).slots(1).start()?;
            let (flink, prism) = (cluster.runner(), Runner::prism());""")
        yield kernel


def lines(folder, pattern):
    return [line for path in folder.glob(pattern) for line in path.read_text().splitlines()]


def task_managers(kernel):
    return {int(it) for it in kernel.run("cluster.describe()?").table.rows[0][4].split(", ")}


@pytest.mark.parametrize("runner", ["prism", "flink"])
@pytest.mark.parametrize("case", runner_suite.CASES)
def test_the_suite_gives_the_embedded_engines_rows(shared, case, runner):
    if why := runner_suite.REFUSED.get((case, runner)):
        with pytest.raises(AssertionError, match=why):
            runner_suite.rows(shared, case, f"{runner}.clone()")
    else:
        embedded, theirs = runner_suite.rows(shared, case, f"{runner}.clone()")
        assert embedded and theirs == embedded


@pytest.mark.parametrize(
    ("collection", "why"),
    [
        ('p.generate_sequence(Sequence::every("1s"))', "a stream never ends there"),
        ('pairs(p).window_into(Window::fixed("1500us"))', "whole milliseconds"),
        (
            'p.test_stream(TestStream::<i64>::new().advance_processing_time("1s"))',
            "cannot move a runner's clock",
        ),
        ("pairs(p).map_with(script(p).as_list(), |it, _| it)", "changes over time"),
        (
            'script(p).map(|(_, n)| (n,)).sql("SELECT * FROM PCOLLECTION LIMIT 2")',
            "`LIMIT` across windows",
        ),
    ],
)
def test_what_no_runner_can_do_is_refused_at_launch(shared, collection, why):
    reply = shared.attempt(f"let p = Pipeline::new(); show!({collection}, runner = &prism);")
    assert why in reply.error
    assert "Job " not in str(reply.messages)


def test_a_word_count_is_right_after_a_task_manager_is_killed(shared):
    folder, words = shared.folder, [f"w{number}" for number in range(500)] + ["the", "and"]
    rng = random.Random(1)
    rows = [rng.choices(words, k=10) for _ in range(6000)]
    for part in range(40):
        (folder / f"play-{part}.txt").write_text(
            "".join(f"{' '.join(it)}\n" for it in rows[part::40])
        )
    (folder / "stop.list").write_text("THE\nAND\n")
    (folder / "workers").mkdir()
    shared.run("""
        let stop: Vec<String> =
            std::fs::read_to_string("stop.list")?.lines().map(String::from).collect();
        std::fs::remove_file("stop.list")?;
        std::fs::write("effect", "")?;""")
    (folder / "effect").unlink()
    shared.run("""
        #[derive(Clone, Serialize, Deserialize)]
        struct Word { text: String }

        /// Slow, and it leaves a mark of the process that ran it.
        fn split(line: String) -> Vec<Word> {
            std::fs::write(format!("workers/{}", std::process::id()), "").unwrap();
            std::thread::sleep(std::time::Duration::from_millis(2));
            line.split(' ').map(|it| Word { text: it.to_uppercase() }).collect()
        }""")
    shared.run("""
        let p = Pipeline::new();
        let words = p.read_text("play-*.txt").flat_map(split).map(|it| it.text);
        let counts = words.filter(move |it| !stop.contains(it)).count_per_element();
        counts.map(|(w, n)| format!("{w} {n}")).write_text("out/n");
        let job = p.submit(&flink)?;""")

    def workers():
        return [int(it.name) for it in (folder / "workers").iterdir()]

    eventually(lambda: len(workers()) == 2, PATIENCE)
    parents = [psutil.Process(it).ppid() for it in workers()]
    assert set(parents) == task_managers(shared)
    assert not list(folder.glob("out/n-*"))
    os.kill(parents[0], signal.SIGKILL)
    shared.run("job.wait()?;")
    assert len(workers()) > 2
    expected = Counter(word.upper() for row in rows for word in row if word[0] == "w")
    assert sorted(lines(folder, "out/n-*")) == sorted(f"{w} {n}" for w, n in expected.items())
    assert sorted(it.name for it in (folder / "out").iterdir()) == [
        ".n.manifest",
        "n-00000-of-00001",
    ]
    assert not (folder / "effect").exists()


def test_a_windowed_count_from_kafka_goes_on_after_a_kill_until_it_is_cancelled(shared, kafka):
    topic, folder = uuid4().hex, shared.folder
    kafka.create_topic(topic, 4)

    def produce(seconds, partitions):
        """Ten a second to each."""
        times = range(seconds.start * 1000 + 1, seconds.stop * 1000, 100)
        kafka.produce(topic, (Message(b"x", None, it, at) for at in times for it in partitions))

    def counts():
        return set(lines(folder, "live/n-*"))

    # The reader of the odd partitions is idle at first.
    produce(range(0, 26), [0, 2])
    shared.run(f"""
        let p = Pipeline::new();
        p.read_kafka(Kafka::topic("{kafka.address}", "{topic}").group("{topic}").consume())
            .window_into(Window::fixed("10s"))
            .count_globally()
            .reify_windows()
            .map(|(at, n)| format!("{{}} {{n}}", at.window.start.as_secs()))
            .write_text("live/n");
        let job = p.submit(flink.clone().parallelism(2))?;""")
    eventually(lambda: counts() == {"0 200", "10 200"}, PATIENCE)
    eventually(lambda: kafka.committed(topic, topic).get(0) == 260, PATIENCE)
    os.kill(min(task_managers(shared)), signal.SIGKILL)
    produce(range(26, 46), [0, 1, 2, 3])
    eventually(lambda: len(counts()) >= 4, PATIENCE)
    assert counts() == {"0 200", "10 200", "20 280", "30 400"}
    eventually(lambda: kafka.committed(topic, topic).get(1) == 200, PATIENCE)
    reply = shared.attempt("job.cancel()?; job.wait()?;")
    assert "was cancelled" in reply.error
    assert ask(shared.text("cluster.url()"), "overview")["jobs-running"] == 0

    # The messages of the open window have been committed, and are in the checkpoint.
    option = reply.stderr.split("launch it with ")[1].strip()
    shared.run(f"let job = p.submit(flink.clone().parallelism(2){option})?;")
    produce(range(46, 56), [0, 1, 2, 3])
    eventually(lambda: "40 400" in counts(), PATIENCE)
    assert len(counts()) == 5
    shared.run("job.cancel()?;")


def test_a_pubsub_subscription_is_read_and_a_topic_written(shared, pubsub):
    project = f"projects/p{uuid4().hex}"
    for name in "in", "out":
        pubsub.create_topic(f"{project}/topics/{name}")
        pubsub.create_subscription(f"{project}/subscriptions/{name}", f"{project}/topics/{name}")
    sent, got = [f"{project} {it}".encode() for it in range(50)], set()
    pubsub.publish(f"{project}/topics/in", sent)
    shared.run(f"""
        let p = Pipeline::new();
        p.read_pubsub(PubSub::subscription("{project}/subscriptions/in").consume())
            .texts()
            .map(|it| format!("got {{it}}"))
            .write_pubsub(PubSub::topic("{project}/topics/out"));
        let job = p.submit(&flink)?;""")

    def has_all():
        got.update(it.data for it in pubsub.pull(f"{project}/subscriptions/out"))
        return len(got) >= 50

    try:
        eventually(has_all, PATIENCE)
        assert got == {b"got " + it for it in sent}
        eventually(lambda: set(sent) <= set(pubsub.acknowledged()), PATIENCE)
    finally:
        shared.fail("job.cancel()?; job.wait()?;")


@pytest.mark.parametrize(
    "workers", ["Workers::Loopback", 'Workers::Boot(std::env::var("BEAMCELL_GO_BOOT")?)']
)
def test_the_other_boot_contracts_and_metrics(shared, workers):
    shared.run(f"let runner = flink.clone().workers({workers});")
    reply = shared.run("""
        let p = Pipeline::new();
        let pids = p.create(1..=100_i64).map(|n| {
            Counter::new("seen").inc();
            Distribution::new("n").update(n);
            std::process::id()
        });
        pids.write_text("pids/all");
        let metrics = p.run_on(&runner)?;
        print!("{metrics:?}");""")
    assert reply.stdout == "n: count 100, mean 50.5, from 1 to 100\nseen: 100"
    own = shared.text("std::process::id()")
    assert (own in lines(shared.folder, "pids/all-*")) == ("Loopback" in workers)


@pytest.mark.parametrize("runner", ["prism", "flink"])
def test_a_failure_names_its_cell_and_step_and_writes_nothing(shared, runner):
    error = shared.fail(f"""
        let p = Pipeline::new();
        p.create([1, 0]).map(|n| 1 / n).named("invert").write_text("failed-{runner}/n");
        p.run_on(&{runner})?;""")
    assert "divide by zero" in error and "in step `invert` (cell [" in error and "line 3" in error
    assert "java" not in error
    assert not list((shared.folder / f"failed-{runner}").iterdir())


def test_an_interrupt_cancels_the_job(shared):
    shared.run("""
        let slow = Pipeline::new().create(0..600).map(|n| {
            std::thread::sleep(std::time::Duration::from_secs(1));
            n
        });""")
    reply = shared.interrupt("show!(slow, runner = &flink);", when="running")
    assert "Interrupted" in reply.error and "dashboard</a>" in str(reply.messages)
    url = shared.text("cluster.url()")

    def latest():
        return max(ask(url, "jobs/overview")["jobs"], key=lambda it: it["start-time"])["state"]

    eventually(lambda: latest() == "CANCELED", PATIENCE)


def test_results_come_back_to_show_collect_and_sql(shared):
    shared.run('ib::options().cache_root("results"); let sold = sales(Pipeline::new());')
    table = shared.run("show!(sold, runner = &prism);").table
    assert table.names == ["shop", "cents", "at"] and "3,000 rows" in table.caption
    assert shared.text("collect!(sold, runner = &prism)?.height()") == "3000"
    query = "SELECT cents FROM sold GROUP BY cents ORDER BY cents DESC LIMIT 3"
    for name in "flink", "PrismRunner":
        reply = shared.run(f"%%beam_sql -r {name}\n{query}")
        assert reply.table.values == ["999", "998", "997"] and ": done" in str(reply.messages)
    assert "not `flink`" in shared.fail(f"%%beam_sql -r spark\n{query}")
    assert not list(Path(shared.folder, "results/beamcell-results").iterdir())


def test_edits_closures_and_files_of_each_format_reach_the_workers(shared):
    (shared.folder / "a.csv").write_text("n;name\n1;a\n2;b\n")
    shared.run('let p = Pipeline::new(); let table = p.read_table("a.csv");')
    shared.run("let k = 2; let times = move |n: i64| n * k; let mut more = vec![10_i64];")
    shared.run("#[derive(Clone, Serialize, Deserialize)] struct N { n: i64 }")
    shared.run("let ns = table.rows_as::<N>().map(|it| it.n);", "source")
    shared.run("""
        more.push(20);
        let all = ns.map(move |n| N { n: times(n) + more.iter().sum::<i64>() });
        all.write_parquet("table/n");""")
    shared.run("let ns = table.rows_as::<N>().map(|it| it.n + 100);", "source")
    shared.run("p.run_on(&prism)?;")
    table = shared.run('show!(Pipeline::new().read_table("table/n-*"));').table
    assert sorted(table.values) == ["232", "234"]


@pytest.mark.parametrize("name", ["flink_at_scale.ipynb", "sql_on_flink.ipynb"])
def test_the_example_runs(kernel, name):
    run_example(kernel, name, timeout=600)
