"""The Nexmark queries on Python's Beam. The events are made before the clock starts."""

import time
from collections.abc import Iterator
from typing import Any

import apache_beam as beam
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.transforms import window

from . import model
from .model import SHIFT, Answer, Auction, Bid, Person

# The runner works in this process, and finds these by their module.
ROWS: list[Answer] = []


def keep(row: Answer) -> None:
    ROWS.append(row)


def only(events: Any, kind: type, windows: Any = None) -> Any:
    picked = events | f"{kind}" >> beam.Filter(lambda it: isinstance(it, kind))
    if not windows:
        return picked
    timed = picked | f"time {kind}" >> beam.Map(
        lambda it: window.TimestampedValue(it, it.time / 1000)
    )
    return timed | f"window {kind}" >> beam.WindowInto(windows)


def with_start(pair: tuple[int, int], span: Any = beam.DoFn.WindowParam) -> Answer:
    return (round(span.start.micros / 1000) + SHIFT, *pair)


def sale(group: Any) -> Iterator[tuple[Auction, int]]:
    auctions, bids = group[1]
    for it in auctions:
        if valid := [b.price for b in bids if b.price >= it.reserve and b.time < it.expires]:
            yield it, max(valid)


def sales(events: Any) -> Any:
    auctions = only(events, Auction) | "auctions" >> beam.Map(lambda it: (it.id, it))
    bids = only(events, Bid) | "bids" >> beam.Map(lambda it: (it.auction, it))
    return (auctions, bids) | beam.CoGroupByKey() | beam.FlatMap(sale)


def by_seller(people: Any, auctions: Any, field: str) -> Any:
    names = people | "names" >> beam.Map(lambda it: (it.id, it.name))
    values = auctions | "values" >> beam.Map(lambda it: (it.seller, getattr(it, field)))
    joined = (names, values) | beam.CoGroupByKey()
    return joined | beam.FlatMapTuple(
        lambda seller, both: [(seller, len(name), it) for name in both[0] for it in both[1]]
    )


def query(number: int, events: Any) -> Any:
    greatest = beam.CombineGlobally(lambda all: max(all, default=(0, 0))).without_defaults()
    counts = beam.combiners.Count.PerElement()
    match number:
        case 0:
            return events | beam.Map(lambda it: (it.time, 0, 0))
        case 1:
            bids = only(events, Bid)
            return bids | beam.Map(lambda b: (b.auction, b.bidder, b.price * 908 // 1000))
        case 2:
            bids = only(events, Bid) | beam.Filter(lambda b: b.auction % 123 == 0)
            return bids | beam.Map(lambda b: (b.auction, b.price, 0))
        case 3:
            people = only(events, Person) | beam.Filter(lambda it: it.state in ("OR", "ID", "CA"))
            auctions = only(events, Auction) | beam.Filter(lambda it: it.category == 10)
            return by_seller(people, auctions, "id")
        case 4:
            prices = sales(events) | beam.MapTuple(lambda it, price: (it.category, price))
            means = prices | beam.combiners.Mean.PerKey()
            return means | beam.MapTuple(lambda category, mean: (category, int(mean), 0))
        case 5:
            ids = only(events, Bid, window.SlidingWindows(10, 2)) | beam.Map(lambda b: b.auction)
            return ids | counts | beam.KvSwap() | greatest | beam.Map(with_start)
        case 6:
            sold = sales(events) | beam.MapTuple(lambda it, price: (it.seller, (it.expires, price)))
            groups = sold | beam.GroupByKey()
            return groups | beam.MapTuple(lambda key, all: (key, model.mean_of_last_ten(all), 0))
        case 7:
            bids = only(events, Bid, window.FixedWindows(10))
            return bids | beam.Map(lambda b: (b.price, b.auction)) | greatest | beam.Map(with_start)
        case 8:
            fixed = window.FixedWindows(10)
            return by_seller(only(events, Person, fixed), only(events, Auction, fixed), "reserve")
        case _:
            ids = only(events, Bid, window.Sessions(1)) | beam.Map(lambda b: b.bidder)
            return ids | counts | beam.Map(with_start)


def run(number: int, count: int) -> tuple[float, list[Answer]]:
    model.events(count)
    ROWS.clear()
    # Without FnApiRunner, Beam would download Prism.
    p = beam.Pipeline(FnApiRunner(), argv=[])
    query(number, p | beam.Create([count]) | beam.FlatMap(lambda n: model.events(n))) | beam.Map(
        keep
    )
    started = time.perf_counter()
    p.run().wait_until_finish()
    return time.perf_counter() - started, ROWS
