"""Kafka, against a real broker."""

import time
from uuid import uuid4

import pytest
from recording import description, eventually, start, wait_for_elements
from services.kafka import Message

# One broker serves them all, and one test restarts it.
pytestmark = pytest.mark.xdist_group("kafka")


@pytest.fixture
def kernel(tmp_path):
    with start(tmp_path) as started:
        yield started


def new_topic(kafka, partitions=1):
    name = uuid4().hex
    kafka.create_topic(name, partitions)
    return name, f'Kafka::topic("{kafka.address}", "{name}")'


def reading(source):
    return f"let p = Pipeline::new(); let records = p.read_kafka({source});"


def test_records_come_whole_from_the_chosen_place(kafka, kernel):
    topic, source = new_topic(kafka, 2)
    first = Message(b"a", b"k", 0, 1000, [("h", b"v")])
    kafka.produce(topic, [first, Message(b"b", None, 0, 2000), Message(b"c", None, 1, 3000)])
    table = kernel.run(reading(f"{source}.partitions([0])") + "show!(records, n = 2);").table
    row = dict(zip(table.names, table.rows[0], strict=True))
    assert (row["key"], row["payload"], row["offset"]) == ('b"k"', 'b"a"', "0")
    assert (row["headers"], row["timestamp"]) == ('[("h", b"v")]', "1970-01-01T00:00:01Z")
    for choice, count, expected in [
        (".starting_at_time(Timestamp::from_secs(2))", 2, ["b", "c"]),
        (".partitions([0]).starting_at_offset(1)", 1, ["b"]),
    ]:
        reply = kernel.run(reading(source + choice) + f"show!(records.texts(), n = {count});")
        assert sorted(reply.table.values) == expected
    kernel.run(reading(f"{source}.starting_at_end()") + "ib::recordings::record(p)?;")
    kafka.produce(topic, ["d"])
    assert kernel.run("show!(records.texts(), n = 1);").table.values == ["d"]
    missing = reading(f'Kafka::topic("{kafka.address}", "missing")') + "show!(records);"
    assert "no such topic" in kernel.fail(missing)


def test_the_watermark_waits_for_a_partitions_backlog_but_not_for_an_idle_one(kafka, kernel):
    topic, source = new_topic(kafka, 3)
    count = 30_000
    for partition in 0, 1:
        times = range(1, count + 1)
        kafka.produce(topic, (Message(b"x" * 100, None, partition, it) for it in times))
    table = kernel.run(f"""{reading(source)}
        show!(records.window_into(Window::fixed("10s")).count_globally(), n = 2);""").table
    assert table.values == ["19998", "20000"]
    assert "late" not in table.caption


def test_a_groups_offsets_stay_unless_it_consumes(kafka, kernel):
    topic, source = new_topic(kafka)
    group = uuid4().hex
    kafka.produce(topic, ["a", "b"])
    show = "show!(records.texts(), n = 2); ib::recordings::stop(p)?;"
    for choice in ["", f'.group("{group}").config("enable.auto.commit", "true")']:
        assert kernel.run(reading(source + choice) + show).table.values == ["a", "b"]
    assert kafka.committed(group, topic) == {}
    assert not {group, "beamcell"} & set(kafka.groups())
    consuming = reading(f'{source}.group("{group}").consume()')
    assert kernel.run(consuming + show).table.values == ["a", "b"]
    assert kafka.committed(group, topic) == {0: 2}

    kafka.produce(topic, ["c", "d"])
    reply = kernel.run("ib::options().enable_recording_replay(false);" + show)
    assert reply.table.values == ["c", "d"]
    kept = reply.stderr.split("kept as ")[1].split(".\n")[0]
    saved = f'show!(Pipeline::new().read_recording::<KafkaMessage>("{kept}").texts());'
    assert kernel.run(saved).table.values == ["a", "b"]


def test_a_broker_that_restarts_loses_nothing_and_duplicates_nothing(kafka, kernel):
    topic, source = new_topic(kafka, 2)
    count = 100_000
    kernel.run('ib::options().recording_duration("10m")?;' + reading(source))
    kernel.run("ib::recordings::record(p)?;")
    try:
        for part, stop in enumerate([kafka.kill, kafka.stop, None]):
            kafka.produce(topic, map(str, range(part * count, (part + 1) * count)))
            if stop:
                stop()
                time.sleep(1)
                kafka.start()
    finally:
        kafka.start()
    wait_for_elements(kernel, 3 * count)
    reply = kernel.run(f"""
        ib::recordings::stop(p)?;
        let mut numbers = records.json::<u64>().to_vec()?;
        numbers.sort();
        numbers == Vec::from_iter(0..{3 * count})""")
    assert reply.result == "true"
    assert description(kernel)["why it stopped"] == "the recording was stopped"


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-256"])
def test_tls_and_sasl_work_and_the_password_goes_nowhere(kafka, tmp_path, mechanism):
    topic, _ = new_topic(kafka)
    kafka.produce(topic, ["secret news"])
    secure = f'Kafka::topic("{kafka.secure_address}", "{topic}")'
    wrong = "not-the-password"

    def signed_in(variable):
        return f'{secure}.sasl("{mechanism}", "{kafka.user}", std::env::var("{variable}")?)'

    trusting = f'.tls_authority("{kafka.ca_file}")'
    with start(tmp_path, RIGHT=kafka.password, WRONG=wrong) as kernel:
        show = "show!(records.texts(), n = 1);"
        refused = kernel.fail(reading(signed_in("WRONG") + trusting) + show)
        assert "authentication" in refused.lower()
        assert "certificate" in kernel.fail(reading(signed_in("RIGHT")) + show)
        reply = kernel.run(
            reading(signed_in("RIGHT") + trusting)
            + f'{show} p.show_graph(); println!("{{:?}}", {signed_in("RIGHT")});'
            + "ib::recordings::describe_all()"
        )
        assert reply.tables[0].values == ["secret news"]
    seen = refused + str([it["content"] for it in reply.messages])
    seen += str([path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()])
    assert kafka.password not in seen
    assert wrong not in seen


def test_a_live_run_copies_a_topic_and_a_failed_bounded_one_sends_nothing(kafka, kernel):
    (topic, source), (copy, sink) = new_topic(kafka), new_topic(kafka)
    failing = f"""let q = Pipeline::new();
        q.create([1, 0]).map(|it| (1 / it).to_string()).write_kafka({sink});
        q.run()?;"""
    assert "divide by zero" in kernel.fail(failing)
    kernel.run(reading(source) + f"records.write_kafka({sink});")
    messages = [Message(b"a", b"k", 0, 1000, [("h", b"v")]), Message(b"b", None, 0, 2000)]
    request = kernel.send("p.run()?;")
    kafka.produce(topic, messages)
    eventually(lambda: len(kafka.consume_all(copy)) >= 2)
    kernel.manager.interrupt_kernel()
    assert kernel.wait(request).content["ename"] == "Interrupted"
    assert kafka.consume_all(copy) == kafka.consume_all(topic)
