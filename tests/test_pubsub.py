"""Pub/Sub, against Google's own fake."""

import os
import signal
from types import SimpleNamespace
from uuid import uuid4

import pytest
from recording import eventually, start, wait_for_output
from services.pubsub import Message


@pytest.fixture
def project(pubsub, tmp_path):
    """A project with the topic `t` and its subscription `s`."""
    name = f"p{uuid4().hex}"
    topic, subscription = f"projects/{name}/topics/t", f"projects/{name}/subscriptions/s"
    pubsub.create_topic(topic)
    pubsub.create_subscription(subscription, topic, filter="NOT attributes:skip")
    return SimpleNamespace(
        name=name,
        topic=topic,
        subscription=subscription,
        start=lambda: start(tmp_path, PUBSUB_EMULATOR_HOST=pubsub.host),
        temporary=lambda: [it for it in pubsub.subscriptions(name) if it["name"] != subscription],
    )


def reading(source):
    return f"let p = Pipeline::new(); let messages = p.read_pubsub({source});"


def test_one_temporary_subscription_that_goes_with_the_kernel(pubsub, project):
    with project.start() as kernel:
        kernel.run(reading(f'PubSub::topic("t").project("{project.name}")'))
        kernel.run("let texts = messages.texts(); ib::recordings::record(p)?;")
        pubsub.publish(project.topic, ["a"])
        kernel.interrupt("show!(texts);", when="at least 1 row")
        pubsub.publish(project.topic, ["b"])
        assert kernel.run("show!(texts, n = 2);").table.values == ["a", "b"]
        (temporary,) = project.temporary()
        assert temporary["expirationPolicy"]["ttl"] == "86400s"
    eventually(lambda: not project.temporary())


def test_a_subscription_is_mirrored_with_its_filter(pubsub, project):
    pubsub.publish(project.topic, ["backlog"])
    with project.start() as kernel:
        source = f'PubSub::subscription("{project.subscription}")'
        kernel.run(reading(source) + "ib::recordings::record(p)?;")
        pubsub.publish(project.topic, [Message(b"filtered", {"skip": "1"}), "new"])
        kernel.run("show!(messages, n = 1); std::thread::sleep_ms(500); ib::recordings::stop(p)?;")
        assert not project.temporary()
        table = kernel.run("show!(messages.texts());").table
        assert table.values == ["new"]
        assert "sees no backlog" in table.caption
        error = kernel.fail(reading(f'{source}.project("forbidden")') + "show!(messages);")
        assert "PERMISSION_DENIED" in error
        assert ".consume()" in error
    assert [it.data for it in pubsub.pull(project.subscription)] == [b"backlog", b"new"]


def test_every_acknowledged_message_survives_a_kill(pubsub, project):
    source = reading(f'PubSub::subscription("{project.subscription}").consume()')
    pubsub.publish(project.topic, map(str, range(600)))
    with project.start() as kernel:
        host = int(kernel.run(source + "ib::recordings::record(p)?; std::process::id()").result)
        eventually(lambda: len(pubsub.acknowledged(project.topic)) >= 50)
        os.kill(host, signal.SIGKILL)
        kernel.manager.signal_kernel(signal.SIGKILL)
    acknowledged = {int(it) for it in pubsub.acknowledged(project.topic)}
    with project.start() as kernel:
        reply = kernel.run(source + "messages.json::<u32>().to_vec()?")
    recorded = [int(it) for it in reply.result.strip("[]").split(", ")]
    assert len(recorded) == len(set(recorded)) < 600
    assert acknowledged <= set(recorded)
    assert "cut off" in reply.stderr


def test_a_timestamp_attribute_gives_event_time(pubsub, project):
    source = f'PubSub::topic("{project.topic}")'
    with project.start() as kernel:
        kernel.run(reading(f'{source}.timestamp_attribute("at")') + "ib::recordings::record(p)?;")
        times = ["1000", "1970-01-01T00:00:02Z"]
        pubsub.publish(project.topic, [Message(b"x", {"at": it}) for it in times])
        table = kernel.run("show!(messages.texts(), n = 2, include_window_info = true);").table
        assert sorted(row[1] for row in table.rows) == [f"1970-01-01T00:00:0{it}Z" for it in (1, 2)]
        pubsub.publish(project.topic, ["no time"])
        assert "the attribute `at` of message" in kernel.fail("show!(messages);")
        assert "projects/PROJECT/topics/NAME" in kernel.fail(reading('PubSub::topic("a/b")'))


def test_a_sink_publishes_only_when_it_is_run(pubsub, project):
    with project.start() as kernel:
        request = kernel.send(f"""
            let p = Pipeline::new();
            let messages = p.create(["a", "b"].map(String::from))
                .map(|it| PubSubMessage::from(it).with_attribute("n", "1"));
            messages.write_pubsub(PubSub::topic("{project.topic}"));
            show!(messages);""")
        wait_for_output(kernel, request, "2 rows")
        kernel.wait(request)
        assert pubsub.pull(project.subscription) == []
        kernel.run("p.run()?;")
        assert pubsub.pull(project.subscription) == [Message(it, {"n": "1"}) for it in (b"a", b"b")]
        missing = f'messages.write_pubsub(PubSub::topic("{project.topic}2")); p.run()?;'
        assert "NOT_FOUND" in kernel.fail(missing)
