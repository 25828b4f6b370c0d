"""What a live run acknowledges and when, and what the run after it then finds."""

import os
import signal
import time
from collections import defaultdict
from uuid import uuid4

import pytest
from recording import eventually, start
from services import kafka as kafka_service
from services import pubsub as pubsub_service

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


def pipeline(source):
    """Writes each window's numbers and their count, and notes each multiple of 1,000."""
    return f"""
        let p = Pipeline::new();
        let numbers = {source}.json::<u64>().map(|it| {{
            if it % 1000 == 0 {{ std::fs::write(format!("seen-{{it}}"), "").unwrap(); }}
            it
        }});
        let windowed = numbers.window_into(Window::fixed("10s"));
        windowed.write_text("out/numbers");
        windowed.count_globally().write_text("out/counts");
        std::process::id()"""


def written(folder, prefix):
    """By the second at which the window starts, the numbers in each of its files, oldest first."""
    windows = defaultdict(list)
    for path in sorted((folder / "out").glob(f"{prefix}-*")):
        second = int(path.name.split("T0000")[1][:2])
        windows[second].append([int(it) for it in path.read_text().split()])
    return windows


def has_written(folder, second):
    return all(second in written(folder, it) for it in ("numbers", "counts"))


def assert_nothing_is_missed(folder, sent):
    numbers, counts = written(folder, "numbers"), written(folder, "counts")
    assert {second: sorted(files[0]) for second, files in numbers.items()} == sent
    assert {second: files[0] for second, files in counts.items()} == {
        second: [len(it)] for second, it in sent.items()
    }
    eventually(lambda: not list((folder / "out").glob(".beamcell-*")))


def interrupt(kernel, request):
    kernel.manager.interrupt_kernel()
    reply = kernel.wait(request)
    assert reply.content["ename"] == "Interrupted"
    return reply


def kill(kernel, host):
    os.kill(host, signal.SIGKILL)
    kernel.manager.signal_kernel(signal.SIGKILL)


def new_topic(kafka, partitions):
    topic = uuid4().hex
    kafka.create_topic(topic, partitions)
    return topic, f'Kafka::topic("{kafka.address}", "{topic}").group("{topic}").consume()'


@pytest.mark.xdist_group("kafka")
def test_kafka_misses_nothing_after_an_interrupt_and_a_kill_in_mid_window(kafka, tmp_path):
    topic, source = new_topic(kafka, 2)
    sent = defaultdict(list)

    def produce(second, numbers):
        sent[second // 10 * 10] += numbers
        # Padded, so that a backlog takes several fetches, and one partition gets ahead.
        record = kafka_service.Message
        kafka.produce(topic, (record(f"{it:300}", None, it % 2, second * 1000) for it in numbers))

    # Until a commit, only the start says where the group is.
    code = pipeline(f"p.read_kafka({source}.starting_at_end())")
    with start(tmp_path) as kernel:
        host = int(kernel.run(code).result)
        request = kernel.send("p.run()?;")
        eventually(lambda: kafka.committed(topic, topic) == {0: 0, 1: 0})
        produce(1, range(991, 1001))
        eventually((tmp_path / "seen-1000").exists)
        time.sleep(1)
        assert kafka.committed(topic, topic) == {0: 0, 1: 0}
        produce(16, range(1001, 1005))
        eventually(lambda: kafka.committed(topic, topic) == {0: 5, 1: 5})
        assert has_written(tmp_path, 0)
        interrupt(kernel, request)

        for second in 17, 21, 36:
            produce(second, range(second * 10_000, (second + 1) * 10_000))
        kernel.send("p.run()?;")
        eventually(lambda: has_written(tmp_path, 20))
        kill(kernel, host)
    assert list((tmp_path / "out").glob(".beamcell-*"))
    assert 30 not in written(tmp_path, "numbers")

    produce(37, range(400_000, 400_010))
    produce(50, range(500_000, 500_002))
    del sent[50]
    with start(tmp_path) as kernel:
        kernel.run(code)
        request = kernel.send("p.run()?;")
        eventually(lambda: has_written(tmp_path, 30))
        assert "late" not in interrupt(kernel, request).stderr
        assert_nothing_is_missed(tmp_path, sent)
    assert len(written(tmp_path, "numbers")[0]) == 1
    assert not list(tmp_path.rglob("*.rec"))


@pytest.mark.xdist_group("kafka")
def test_a_last_commit_that_fails_is_reported(kafka, tmp_path):
    topic, source = new_topic(kafka, 1)
    kafka.produce(topic, ["a"])
    with start(tmp_path) as kernel:
        request = kernel.send(f"""
            let p = Pipeline::new();
            let records = p.read_kafka({source}.config("session.timeout.ms", "1000"));
            let paused = records.filter(|_| {{
                std::fs::write("seen", "").unwrap();
                while !std::path::Path::new("go").exists() {{ std::thread::sleep_ms(10); }}
                false
            }});
            paused.texts().window_into(Window::fixed("1s")).write_text("out/none");
            let fails = p.tail_text("fail").map(|it| it.parse::<u8>().unwrap());
            fails.window_into(Window::fixed("1s")).write_text("out/other");
            std::fs::write("fail", "")?;
            assert!(p.run().is_err());
            while !std::path::Path::new("heard").exists() {{ std::thread::sleep_ms(10); }}""")
        eventually((tmp_path / "seen").exists, 120)

        def seen(message):
            if "as it stopped" in message["content"].get("text", ""):
                (tmp_path / "heard").touch()

        try:
            kafka.kill()
            (tmp_path / "go").touch()
            time.sleep(1)
            (tmp_path / "fail").write_text("x\n")
            assert "offsets were not committed" in kernel.wait(request, 90, seen).stderr
        finally:
            kafka.start()


@pytest.fixture
def subscription(pubsub):
    """Its topic, and the source that consumes it."""
    project = f"projects/p{uuid4().hex}"
    topic, name = f"{project}/topics/t", f"{project}/subscriptions/s"
    pubsub.create_topic(topic)
    pubsub.create_subscription(name, topic)
    return topic, f'PubSub::subscription("{name}").consume()'


def test_pubsub_misses_nothing_though_a_killed_runs_messages_come_back_last(
    pubsub, subscription, tmp_path
):
    topic, source = subscription
    sent = defaultdict(list)

    def publish(second, numbers):
        sent[second // 10 * 10] += numbers
        attributes = {"at": str(second * 1000)}
        pubsub.publish(topic, [pubsub_service.Message(str(it), attributes) for it in numbers])

    code = pipeline(f'p.read_pubsub({source}.timestamp_attribute("at"))')
    with start(tmp_path, PUBSUB_EMULATOR_HOST=pubsub.host) as second:
        second.run(code)
        with start(tmp_path, PUBSUB_EMULATOR_HOST=pubsub.host) as first:
            host = int(first.run(code).result)
            request = first.send("p.run()?;")
            publish(1, range(996, 1001))
            eventually((tmp_path / "seen-1000").exists)
            interrupt(first, request)
            (tmp_path / "seen-1000").unlink()
            first.send("p.run()?;")
            eventually((tmp_path / "seen-1000").exists)
            kill(first, host)
        assert pubsub.acknowledged(topic) == []

        # These come at once, and would close the window while the others are still leased.
        request = second.send("p.run()?;")
        publish(2, [1001])
        publish(25, [2000])
        eventually(lambda: has_written(tmp_path, 0))
        assert b"2000" not in pubsub.acknowledged(topic)
        publish(45, [3000])
        del sent[40]
        eventually(lambda: len(pubsub.acknowledged(topic)) >= 7)
        assert "late" not in interrupt(second, request).stderr
        assert_nothing_is_missed(tmp_path, sent)
    assert b"3000" not in pubsub.acknowledged(topic)


def test_what_outlasts_a_lease_or_the_memory_is_refused(pubsub, subscription, tmp_path):
    topic, source = subscription
    pubsub.publish(topic, map(str, range(20)))
    with start(tmp_path, PUBSUB_EMULATOR_HOST=pubsub.host) as kernel:
        errors = kernel.run(f"""
            let each = Window::global().triggering(Trigger::repeatedly(Trigger::after_count(1)));
            let late = Window::fixed("30m").allowed_lateness("30m");
            ib::options().memory_budget(10 << 10);
            let allowed = Window::fixed("59m").allowed_lateness("30s");
            for window in [late, each.accumulating(), allowed] {{
                let p = Pipeline::new();
                let counts = p.read_pubsub({source}).window_into(window).count_globally();
                counts.filter(|_| false).window_into(Window::fixed("1s")).write_text("out/counts");
                println!("{{}}", p.run().unwrap_err());
            }}""").stdout.splitlines()
    assert "for 1h 10s" in errors[0]
    assert "acknowledged within 1h" in errors[0]
    assert "for ever" in errors[1]
    assert "memory_budget" in errors[2]
    assert pubsub.acknowledged(topic) == []
