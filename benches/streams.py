"""Recording, replay beside Bytewax and Interactive Beam, and the wait for a live result."""

import os
import subprocess
import time
from collections.abc import Iterator
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import psutil
import stream_peers as peers
from conversation import Kernel, Table
from corpus import Corpus
from report import Row, host, side_by_side
from services.kafka import Broker

MESSAGES = 5_000_000
KAFKA_MESSAGES = 3_000_000
EVENTS, BYTEWAX_EVENTS, BEAM_EVENTS = 10_000_000, 1_000_000, 20_000
SOURCES = f"""
    ib::options().cache_root("recordings").recording_duration("10m")?;

    #[derive(Serialize)]
    struct Flood(u64);

    impl UnboundedSource for Flood {{
        type Output = String;

        fn read(&self, out: &mut Feed<String>) -> DoResult {{
            let message = "x".repeat(100);
            for i in 0..self.0 {{
                out.emit(Timestamp::from_micros(i as i64), message.clone())?;
            }}
            Ok(())
        }}
    }}

    #[derive(Serialize)]
    struct Keys(i64);

    impl UnboundedSource for Keys {{
        type Output = String;

        fn read(&self, out: &mut Feed<String>) -> DoResult {{
            let time = |i| Timestamp::from_millis({int(peers.START.timestamp()) * 1000} + i);
            for i in 0..self.0 {{
                out.emit(time(i), format!("k{{}}", i * 2654435761 % (1 << 32) % 1000))?;
                if (i + 1) % {peers.EVENTS_PER_WATERMARK} == 0 {{
                    out.watermark(time(i + 1))?;
                }}
            }}
            Ok(())
        }}
    }}

    fn record(p: Pipeline, count: u64) -> beamcell::Result<f64> {{
        ib::recordings::clear(p)?;
        let started = std::time::Instant::now();
        ib::recordings::record(p)?;
        while ib::recordings::describe(p).elements < count {{
            std::thread::sleep(std::time::Duration::from_millis(10));
        }}
        ib::recordings::stop(p)?;
        Ok(started.elapsed().as_secs_f64())
    }}
"""


def number(kernel: Kernel, code: str, _: int = 0) -> float:
    return float(kernel.run(code).result or "")


def recording(kernel: Kernel) -> Iterator[Row]:
    kernel.run(f"let p = Pipeline::new(); let flood = p.read_stream(Flood({MESSAGES}));")
    (took,) = side_by_side(3, partial(number, kernel, f"record(p, {MESSAGES})?"))
    yield Row("Record a million messages of 100 bytes", took / MESSAGES * 1e6, limit=1)
    # The source gives all that it can, to a step that takes a thousand elements a second.
    process, slow = host(kernel), "std::thread::sleep(std::time::Duration::from_millis(1))"
    kernel.run("ib::recordings::clear(p)?;")
    before = process.memory_info().rss
    request = kernel.send(f"show!(flood.map(|it| {{ {slow}; it.len() }}));")
    peak = max(memory_for(process, seconds=6))
    kernel.manager.interrupt_kernel()
    kernel.wait(request)
    kernel.run("ib::recordings::clear(p)?;")
    yield Row("Memory added while 500 MB wait for a slow step", (peak - before) / 1e6, unit="MB")


def memory_for(process: psutil.Process, seconds: float) -> Iterator[int]:
    for _ in range(int(seconds * 20)):
        time.sleep(0.05)
        yield process.memory_info().rss


def kafka(kernel: Kernel) -> Iterator[Row]:
    def bare(_: int) -> float:
        command = [os.environ["KAFKA_PEER"], broker.address, "flood", str(KAFKA_MESSAGES)]
        return float(subprocess.check_output(command))

    with Broker() as broker:
        broker.create_topic("flood", 2)
        broker.produce("flood", (b"x" * 100 for _ in range(KAFKA_MESSAGES)))
        source = f'Kafka::topic("{broker.address}", "flood")'
        kernel.run(f"let p = Pipeline::new(); let flood = p.read_kafka({source});")
        ours = partial(number, kernel, f"record(p, {KAFKA_MESSAGES})?")
        mine, theirs = side_by_side(5, ours, bare)
        kernel.run("ib::recordings::clear(p)?;")
    yield Row("Record 3 million messages from Kafka", mine, "bare rdkafka", theirs, 1 / 0.8)


def replay(kernel: Kernel) -> Iterator[Row]:
    def ours(events: int, expected: tuple[int, int] | None, _: int) -> float:
        took, rows, total = kernel.run("""
            ib::clear_cache();
            {
                let started = std::time::Instant::now();
                let rows = counts.to_vec()?;
                let total: u64 = rows.iter().map(|row| row.1).sum();
                println!("{} {} {total}", started.elapsed().as_secs_f64(), rows.len());
            }""").stdout.split()
        assert int(total) == events and expected in (None, (int(rows), events))
        return float(took)

    for events, name, peer, limit in [
        (BEAM_EVENTS, "Interactive Beam", peers.interactive_beam_count, 1 / 100),
        (BYTEWAX_EVENTS, "Bytewax", peers.bytewax_count, 1 / 10),
        (EVENTS, "", None, None),
    ]:
        kernel.run(f"""
            let p = Pipeline::new();
            let counts = p.read_stream(Keys({events}))
                .window_into(Window::fixed("{peers.WINDOW_SECONDS}s")).count_per_element();
            counts.to_vec()?;""")
        theirs = peer(events) if peer else None
        (mine,) = side_by_side(5, partial(ours, events, theirs[1:] if theirs else None))
        what = f"Replay {events:,} events into a windowed count"
        yield Row(what, mine, name, theirs[0] if theirs else None, limit)


def latency(kernel: Kernel) -> Iterator[Row]:
    """From the end of each window, by the clock, to the arrival of the table that has it."""
    waits: dict[float, float] = {}

    def seen(message: dict[str, Any]) -> None:
        now, page = time.time(), message["content"].get("data", {}).get("text/html", "")
        if "<table" in page and "cut short" not in page:
            table = Table.from_html(page)
            for row in table.rows:
                end = datetime.fromisoformat(row[table.names.index("window_end")]).timestamp()
                waits.setdefault(end, now - end)

    kernel.run("""
        ib::options().recording_duration("10s")?;
        let ticks = Pipeline::new().generate_sequence(Sequence::every("1ms"));
        let counts = ticks.window_into(Window::fixed("500ms")).count_globally();""")
    kernel.wait(kernel.send("show!(counts, include_window_info = true);"), seen=seen)
    assert len(waits) >= 18
    yield Row("A live window's close to its table, the longest", max(waits.values()), limit=0.25)


def measure(folder: Path, _: Corpus) -> Iterator[Row]:
    with Kernel(folder) as kernel:
        kernel.run(SOURCES)
        for part in recording, kafka, replay, latency:
            yield from part(kernel)
