"""The soak's pipeline, and what its rows have to be, by arithmetic alone.

Event n has the value n and the time n / RATE seconds, and windows last a second. An edit changes
the number of keys. Each key carries its edit's number, so a row says which edit made it.
"""

from collections import Counter
from collections.abc import Mapping
from datetime import datetime

RATE = 100_000
SOURCE = f"""
    let p = Pipeline::new();
    let events = p.generate_sequence(
        Sequence::every("{1_000_000 // RATE}us").starting_at(Timestamp::from_secs(0)));"""
GROUPINGS = """
    let windowed = keyed.window_into(Window::fixed("1s"));
    let counts = windowed.count_per_key();
    let sums = windowed.sum_per_key();"""

Row = Mapping[str, str]


def keys(edit: int) -> int:
    return 3 + edit % 11


def keying(edit: int) -> str:
    return f"let keyed = events.map(|n| ({edit} * 100 + n % {keys(edit)}, n));"


def window(row: Row) -> int:
    return int(datetime.fromisoformat(row["window_start"]).timestamp())


def events(second: int, key: int, recorded: int | None) -> range:
    """Those of one key in one window, of a recording that may end inside it."""
    edit, remainder = divmod(key, 100)
    start, end = second * RATE, (second + 1) * RATE
    first = start + (remainder - start) % keys(edit)
    return range(first, end if recorded is None else min(end, recorded), keys(edit))


class Checker:
    """Counts the rows that it has checked, and keeps the mistakes."""

    def __init__(self) -> None:
        self.checked = 0
        self.mistakes: list[str] = []

    def expect(self, is_right: bool, mistake: str) -> None:
        if not is_right:
            self.mistakes.append(mistake)

    def row(self, name: str, row: Row, edits: range, recorded: int | None = None) -> None:
        """`edits` are those that may have made the row."""
        key, value = int(row["key"]), int(row["value"])
        edit, remainder = divmod(key, 100)
        if name == "keyed":
            expected = (value % keys(edit), value // RATE)
            found = (remainder, int(datetime.fromisoformat(row["event_time"]).timestamp()))
            self.expect(found == expected, f"keyed: {row} has the wrong key or time")
        else:
            own = events(window(row), key, recorded)
            total = len(own) * (own[0] + own[-1]) // 2 if own else 0
            right = len(own) if name == "counts" else total
            self.expect(value == right and remainder < keys(edit), f"{name}: {row}, not {right}")
        self.expect(edit in edits, f"{name}: {row} is stale, at edit {edits[0]}")
        self.checked += 1

    def whole(self, name: str, rows: list[Row], edit: int, recorded: int) -> None:
        """All the rows of a recording that has ended: each is right, and is there just once."""
        for row in rows:
            self.row(name, row, range(edit, edit + 1), recorded)
        found = Counter((window(row), int(row["key"])) for row in rows)
        expected = Counter(
            (second, key)
            for second in range(recorded // RATE + 1)
            for key in range(edit * 100, edit * 100 + keys(edit))
            if events(second, key, recorded)
        )
        missing, extra = list(expected - found), list(found - expected)
        self.expect(found == expected, f"{name}: lacks {missing[:5]}, and adds {extra[:5]}")
