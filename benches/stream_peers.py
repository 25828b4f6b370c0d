"""The peers for replay into a windowed count: Bytewax, and Python's Interactive Beam.

Each counts the same events by key in fixed windows. It gives the seconds that took, not counting
imports or making the events, then the number of rows and the sum of their counts.
"""

import sys
import time
from collections.abc import Iterator
from contextlib import redirect_stdout
from datetime import UTC, datetime, timedelta
from typing import Any

START = datetime(2024, 1, 1, tzinfo=UTC)
WINDOW_SECONDS = 10
EVENTS_PER_WATERMARK = 1000
# Bytewax moves its watermark with every event, whatever the batch, and large batches are faster.
BYTEWAX_BATCH = 100_000


def key(i: int) -> str:
    """The key of event i, which happens i milliseconds after START."""
    return f"k{(i * 2654435761 % 2**32) % 1000}"


def batches(n: int, size: int) -> Iterator[range]:
    return (range(first, min(first + size, n)) for first in range(0, n, size))


def bytewax_count(n: int) -> tuple[float, int, int]:
    from bytewax import operators
    from bytewax.dataflow import Dataflow
    from bytewax.inputs import DynamicSource, StatelessSourcePartition
    from bytewax.operators.windowing import EventClock, TumblingWindower, fold_window
    from bytewax.testing import TestingSink, run_main

    Event = tuple[str, datetime]
    events = iter(
        [
            [(key(i), START + timedelta(milliseconds=i)) for i in batch]
            for batch in batches(n, BYTEWAX_BATCH)
        ]
    )

    class Partition(StatelessSourcePartition[Event]):
        def next_batch(self) -> list[Event]:
            return next(events)

    class Source(DynamicSource[Event]):
        def build(self, step_id: str, worker_index: int, worker_count: int) -> Partition:
            return Partition()

    # The system's time is held still, so that only events close windows.
    clock: EventClock[datetime] = EventClock(
        lambda at: at, timedelta(0), now_getter=lambda: START, to_system_utc=lambda _: None
    )
    windows = TumblingWindower(timedelta(seconds=WINDOW_SECONDS), align_to=START)
    rows: list[tuple[str, tuple[int, int]]] = []
    flow = Dataflow("count")
    # This is count_window, less the step that finds keys: these events are keyed already.
    counts = fold_window(
        "count",
        operators.input("events", flow, Source()),
        clock,
        windows,
        builder=int,
        folder=lambda count, _: count + 1,
        merger=lambda one, other: one + other,
        ordered=False,
    )
    operators.output("rows", counts.down, TestingSink(rows))

    started = time.perf_counter()
    # One worker: two are no faster.
    run_main(flow)  # type: ignore[no-untyped-call]
    return time.perf_counter() - started, len(rows), sum(count for _, (_, count) in rows)


def beam_recording(n: int, tag: str) -> Iterator[Any]:
    """The events as the records of a StreamingCache."""
    from apache_beam.portability.api import beam_interactive_api_pb2 as files
    from apache_beam.runners.interactive.cache_manager import SafeFastPrimitivesCoder
    from apache_beam.utils.timestamp import MAX_TIMESTAMP

    coder, start = SafeFastPrimitivesCoder(), int(START.timestamp()) * 1_000_000

    def record(**event: object) -> Any:
        return files.TestStreamFileRecord(recorded_event=event)

    yield files.TestStreamFileHeader(tag=tag)
    for batch in batches(n, EVENTS_PER_WATERMARK):
        elements = [
            {"encoded_element": coder.encode(key(i)), "timestamp": start + i * 1000} for i in batch
        ]
        yield record(element_event={"elements": elements})
        yield record(watermark_event={"new_watermark": start + batch.stop * 1000})
    yield record(watermark_event={"new_watermark": MAX_TIMESTAMP.micros})


def interactive_beam_count(n: int) -> tuple[float, int, int]:
    import apache_beam as beam
    from apache_beam.options.pipeline_options import PipelineOptions
    from apache_beam.runners.direct.direct_runner import BundleBasedDirectRunner
    from apache_beam.runners.interactive import interactive_beam as ib
    from apache_beam.runners.interactive import interactive_environment
    from apache_beam.runners.interactive.interactive_runner import InteractiveRunner
    from apache_beam.testing.test_stream import TestStream

    # The default runner would download Prism. This one is what Beam replays a recording on.
    class Runner(BundleBasedDirectRunner):  # type: ignore[misc]
        """Waits for its job, or `collect` would stop at the first windows and miss the rest."""

        def run_pipeline(self, pipeline: Any, options: Any) -> Any:
            result = super().run_pipeline(pipeline, options)
            result.wait_until_finish()
            return result

    environment = interactive_environment.current_env()
    ib.options.recordable_sources.add(TestStream)
    pipeline = beam.Pipeline(InteractiveRunner(Runner()), PipelineOptions([], streaming=True))
    counts = (
        pipeline
        | TestStream().advance_watermark_to_infinity()
        | beam.WindowInto(beam.window.FixedWindows(WINDOW_SECONDS))
        | beam.combiners.Count.PerElement()
    )
    ib.watch({"pipeline": pipeline, "counts": counts})

    try:
        # Beam records the empty source, and the events then take that recording's place.
        ib.recordings.record(pipeline)
        cache = environment.get_cache_manager(pipeline)
        (tag,) = cache.capture_keys
        cache.clear("full", tag)
        cache.write(beam_recording(n, tag), "full", tag)
        # Clearing forgot that this is a source's recording, which `collect` must keep.
        cache.capture_keys.add(tag)

        started = time.perf_counter()
        # Beam prints its progress, which must not get into the table.
        with redirect_stdout(sys.stderr):
            rows = ib.collect(counts, raw_records=True)
        return time.perf_counter() - started, len(rows), sum(count for _, count in rows)
    finally:
        environment.cleanup(pipeline)
        ib.options.recordable_sources.discard(TestStream)
