"""Nexmark's events as in `events.rs`, and each query's answer by plain iteration."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple, TypeVar

QUERIES = [0, 1, 2, 3, 4, 5, 6, 7, 8, 11]
CELL = "".join(Path(__file__).with_name(it).read_text() for it in ["events.rs", "queries.rs"])
SQL_QUERIES = [5, 7, 8, 11]
SQL_CELL = Path(__file__).with_name("queries_in_sql.rs").read_text()
# Added to a window's start, which for the first sliding ones is below zero.
SHIFT = 10_000
Answer = tuple[int, int, int]
K = TypeVar("K")
V = TypeVar("V")


class Person(NamedTuple):
    id: int
    name: str
    state: str
    time: int


class Auction(NamedTuple):
    id: int
    seller: int
    category: int
    reserve: int
    time: int
    expires: int


class Bid(NamedTuple):
    auction: int
    bidder: int
    price: int
    time: int


Event = Person | Auction | Bid


def recent(last: int, bits: int, among: int) -> int:
    return max(last - bits // 2 % among, 0) if bits % 2 else last // 100 * 100


def event(number: int) -> Event:
    mixed = (number + 1) * 0x9E37_79B9_7F4A_7C15 % 2**64
    random = ((mixed ^ mixed >> 29) * 0xBF58_476D_1CE4_E5B9 % 2**64) >> 8
    (turn, place), time = divmod(number, 50), number // 10
    if place == 0:
        state = ["AZ", "CA", "ID", "OR", "WA", "WY"][random // 3 % 6]
        return Person(turn, "Person " * (1 + random % 3), state, time)
    if place < 4:
        seller, category = recent(turn, random, 1000), 10 + (random >> 12) % 5
        reserve, expires = (random >> 16) % 10_000, time + 1 + (random >> 32) % 400
        return Auction(turn * 3 + place - 1, seller, category, reserve, time, expires)
    auction, bidder = recent(turn * 3 + 2, random, 100), recent(turn, random >> 12, 1000)
    return Bid(auction, bidder, (random >> 28) % 100_000, time)


@cache
def events(count: int) -> list[Event]:
    return [event(number) for number in range(count)]


def checksum(rows: Iterable[Answer]) -> int:
    return sum((a + 3 * b + 7 * c) % 1_000_003 for a, b, c in rows)


def mean_of_last_ten(sales: Iterable[tuple[int, int]]) -> int:
    last = sorted(sales)[-10:]
    return sum(price for _, price in last) // len(last)


def grouped(pairs: Iterable[tuple[K, V]]) -> Iterable[tuple[K, list[V]]]:
    groups = defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return groups.items()


def sessions(times: list[int]) -> Iterator[tuple[int, int]]:
    """The start and size of each."""
    first = 0
    for index, time in enumerate(times, 1):
        if index == len(times) or times[index] - time >= 1000:
            yield times[first], index - first
            first = index


def answers(count: int) -> dict[int, list[Answer]]:
    people = {it.id: it for it in events(count) if isinstance(it, Person)}
    auctions = {it.id: it for it in events(count) if isinstance(it, Auction)}
    bids = [it for it in events(count) if isinstance(it, Bid)]
    listed = [(people[it.seller], it) for it in auctions.values()]
    offers = ((auctions[bid.auction], bid) for bid in bids)
    valid = ((it, b.price) for it, b in offers if b.price >= it.reserve and b.time < it.expires)
    sales = [(auction, max(prices)) for auction, prices in grouped(valid)]
    slid = ((b.time // 2000 * 2000 - 2000 * back, b.auction) for b in bids for back in range(5))
    fixed = ((b.time // 10_000 * 10_000, (b.price, b.auction)) for b in bids)
    by_seller = grouped((it.seller, (it.expires, price)) for it, price in sales)
    return {
        0: [(it.time, 0, 0) for it in events(count)],
        1: [(b.auction, b.bidder, b.price * 908 // 1000) for b in bids],
        2: [(b.auction, b.price, 0) for b in bids if b.auction % 123 == 0],
        3: [
            (seller.id, len(seller.name), it.id)
            for seller, it in listed
            if it.category == 10 and seller.state in ("OR", "ID", "CA")
        ],
        4: [
            (category, sum(prices) // len(prices), 0)
            for category, prices in grouped((it.category, price) for it, price in sales)
        ],
        5: [
            (start + SHIFT, *max((n, auction) for auction, n in Counter(ids).items()))
            for start, ids in grouped(slid)
        ],
        6: [(seller, mean_of_last_ten(sold), 0) for seller, sold in by_seller],
        7: [(start + SHIFT, *max(prices)) for start, prices in grouped(fixed)],
        8: [
            (seller.id, len(seller.name), it.reserve)
            for seller, it in listed
            if seller.time // 10_000 == it.time // 10_000
        ],
        11: [
            (start + SHIFT, bidder, size)
            for bidder, times in grouped((b.bidder, b.time) for b in bids)
            for start, size in sessions(times)
        ],
    }
