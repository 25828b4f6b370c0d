"""A real Kafka broker: one node in KRaft mode, on loopback."""

import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from services.certificates import make_certificates
from services.loopback import free_ports

TIMEOUT = 120
JVM_FLAGS = ["-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"]
CLUSTER_ID = "BeamcellTestClusterIdA"
SECURITY = "org.apache.kafka.common.security"


@dataclass
class Message:
    """Text is sent as UTF-8, and comes back as bytes. The timestamp is in Unix milliseconds."""

    value: bytes | str | None
    key: bytes | str | None = None
    partition: int | None = None
    timestamp: int | None = None
    headers: Sequence[tuple[str, bytes | str | None]] = ()


class Broker:
    """`address` is PLAINTEXT, and `secure_address` SASL_SSL, with PLAIN and SCRAM-SHA-256."""

    user = "tester"
    password = "kafka-test-password"

    @staticmethod
    def missing() -> str | None:
        """Why no broker can start here, if none can."""
        if not os.environ.get("BEAMCELL_KAFKA_JARS"):
            return "Kafka is not installed: tests/run fetches it, given Java 17 and Maven"
        for tool in ["java", "openssl"]:
            if not shutil.which(tool):
                return f"Kafka needs {tool}, which is not installed"
        return None

    def __enter__(self) -> Self:
        self._process: subprocess.Popen[bytes] | None = None
        with ExitStack() as cleanup:
            self.folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="kafka-")))
            cleanup.callback(self.kill)
            addresses = [f"127.0.0.1:{port}" for port in free_ports(3)]
            self.address, self.secure_address, self._controller = addresses
            self.ca_file, keystore = make_certificates(self.folder)
            (self.folder / "server.properties").write_text(self._properties(keystore))
            self._format_storage()
            self.start()
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def start(self) -> None:
        """Starts a broker that was stopped or killed, with the same ports and data."""
        if self._process:
            return
        process = self._process = self._java("kafka.Kafka", "server.properties")

        def serving() -> bool:
            if process.poll() is not None:
                raise RuntimeError(f"the broker exited:\n{self._log()}")
            return self._has_leaders()

        self._wait("start", serving)

    def stop(self) -> None:
        """Shuts the broker down cleanly."""
        if self._process:
            self._process.terminate()
            self._process.wait(TIMEOUT)
            self._process = None

    def kill(self) -> None:
        """Ends the broker as a crash would."""
        if self._process:
            self._process.kill()
            self._process.wait()
            self._process = None

    def create_topic(self, name: str, partitions: int = 1) -> None:
        admin = AdminClient(self._client())
        admin.create_topics([NewTopic(name, partitions, 1)])[name].result(TIMEOUT)
        self._wait(f"create {name}", lambda: self._has_leaders(name))

    def produce(self, topic: str, messages: Iterable[Message | bytes | str]) -> None:
        """Returns once the broker has them all, in order within each partition."""
        failures: list[KafkaError] = []
        reports = {"on_delivery": lambda error, _: failures.append(error)}
        settings = {"enable.idempotence": True, "delivery.report.only.error": True}
        producer = Producer(self._client() | settings | reports)
        for item in messages:
            message = item if isinstance(item, Message) else Message(item)
            fields = {name: it for name, it in vars(message).items() if it not in (None, ())}
            while True:
                try:
                    producer.produce(topic, **fields)
                    break
                except BufferError:
                    producer.poll(0.01)
        if producer.flush(TIMEOUT):
            raise TimeoutError(f"the broker did not take every message for {topic}")
        if failures:
            raise KafkaException(failures[0])

    def consume_all(self, topic: str) -> list[Message]:
        """What the topic holds, by partition and then offset. This leaves no group behind."""
        messages = []
        with self._consumer("consume-all") as consumer:
            partitions = self._partitions(consumer, topic)
            consumer.assign([TopicPartition(topic, it, 0) for it in partitions])
            unfinished: set[int | None] = set(partitions)
            while unfinished:
                read = consumer.poll(TIMEOUT)
                if read is None:
                    raise TimeoutError(f"the broker did not reach the end of {topic}")
                if not (error := read.error()):
                    headers: Any = read.headers() or ()
                    _, millis = read.timestamp()
                    messages.append(
                        Message(read.value(), read.key(), read.partition(), millis, headers)
                    )
                elif error.code() == KafkaError._PARTITION_EOF:
                    unfinished.discard(read.partition())
                else:
                    raise KafkaException(error)
        return sorted(messages, key=lambda it: it.partition or 0)

    def committed(self, group: str, topic: str) -> dict[int, int]:
        """The group's offsets by partition, for those partitions that have one."""
        with self._consumer(group) as consumer:
            asked = [TopicPartition(topic, it) for it in self._partitions(consumer, topic)]
            deadline = time.monotonic() + TIMEOUT
            while True:
                try:
                    offsets = consumer.committed(asked, TIMEOUT)
                    break
                except KafkaException as error:
                    # A new broker names itself the coordinator before it has loaded the offsets.
                    loading = error.args[0].code() == KafkaError.NOT_COORDINATOR
                    if not loading or time.monotonic() > deadline:
                        raise
                    time.sleep(0.1)
        return {it.partition: it.offset for it in offsets if it.offset >= 0}

    def groups(self) -> list[str]:
        """The consumer groups that have had members or have committed offsets."""
        admin = AdminClient(self._client())
        listed = admin.list_consumer_groups(request_timeout=TIMEOUT).result()
        if listed.errors:
            raise KafkaException(listed.errors[0])
        return sorted(it.group_id for it in listed.valid)

    def _properties(self, keystore: Path) -> str:
        listeners = f"PLAINTEXT://{self.address},SASL_SSL://{self.secure_address}"
        secure = "listener.name.sasl_ssl"
        settings = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "log.dirs": "data",
            "listeners": f"{listeners},CONTROLLER://{self._controller}",
            "advertised.listeners": listeners,
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,"
            "CONTROLLER:PLAINTEXT",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": f"1@{self._controller}",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": keystore.name,
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256",
            f"{secure}.plain.sasl.jaas.config": f"{SECURITY}.plain.PlainLoginModule required "
            f'user_{self.user}="{self.password}";',
            f"{secure}.scram-sha-256.sasl.jaas.config": f"{SECURITY}.scram.ScramLoginModule "
            "required;",
            "auto.create.topics.enable": "false",
            # Messages with old timestamps stay.
            "log.retention.ms": -1,
            "offsets.topic.num.partitions": 1,
            "offsets.topic.replication.factor": 1,
            "transaction.state.log.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "group.initial.rebalance.delay.ms": 0,
            "log.cleaner.dedupe.buffer.size": 2 << 20,
            # After a crash, the broker cannot register until its last session has expired.
            "broker.session.timeout.ms": 4000,
            "broker.heartbeat.interval.ms": 250,
        }
        return "".join(f"{name}={value}\n" for name, value in settings.items())

    def _format_storage(self) -> None:
        scram = f"SCRAM-SHA-256=[name={self.user},password={self.password}]"
        arguments = ["format", "-t", CLUSTER_ID, "-c", "server.properties", "--add-scram", scram]
        self._process = self._java("kafka.tools.StorageTool", *arguments)
        if self._process.wait(TIMEOUT):
            raise RuntimeError(f"cannot format the broker's storage:\n{self._log()}")
        self._process = None

    def _java(self, *arguments: str) -> subprocess.Popen[bytes]:
        jars = Path(os.environ["BEAMCELL_KAFKA_JARS"]).absolute() / "*"
        with (self.folder / "broker.log").open("ab") as log:
            command = ["java", *JVM_FLAGS, "-cp", str(jars), *arguments]
            return subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log)

    def _log(self) -> str:
        return (self.folder / "broker.log").read_text(errors="replace")[-4000:]

    def _wait(self, what: str, done: Callable[[], bool]) -> None:
        deadline = time.monotonic() + TIMEOUT
        while not done():
            if time.monotonic() > deadline:
                raise TimeoutError(f"the broker did not {what}:\n{self._log()}")
            time.sleep(0.05)

    def _has_leaders(self, *expected: str) -> bool:
        """Whether the broker answers, has these topics, and leads every partition."""
        try:
            cluster = AdminClient(self._client()).list_topics(timeout=0.5)
        except KafkaException:
            return False
        topics = cluster.topics
        leaders = [it.leader for topic in topics.values() for it in topic.partitions.values()]
        return bool(cluster.brokers) and set(expected) <= set(topics) and -1 not in leaders

    def _client(self) -> dict[str, Any]:
        return {"bootstrap.servers": self.address, "log_level": 0}

    def _consumer(self, group: str) -> closing[Consumer]:
        settings = {"enable.auto.commit": False, "enable.partition.eof": True}
        waiting = {"fetch.wait.max.ms": 10, "fetch.queue.backoff.ms": 10}
        return closing(Consumer(self._client() | {"group.id": group} | settings | waiting))

    @staticmethod
    def _partitions(consumer: Consumer, topic: str) -> list[int]:
        found = consumer.list_topics(topic, TIMEOUT).topics[topic]
        if found.error:
            raise KafkaException(found.error)
        return sorted(found.partitions)
