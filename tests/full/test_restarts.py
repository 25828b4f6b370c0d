"""Jobs on Kafka and Pub/Sub that are stopped, and what the run after them finds."""

import os
import signal
import time
from collections import defaultdict
from uuid import uuid4

import pytest
from recording import eventually, start
from services import kafka as kafka_service
from services import pubsub as pubsub_service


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
