"""Text to count: seeded, with Zipf's law for the frequencies of its words."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

WORDS = 30_000_000
DISTINCT = 43_000


@dataclass
class Corpus:
    path: Path
    distinct: int
    # The count of the commonest word, and that word.
    top: tuple[int, str]


def write(path: Path) -> Corpus:
    rng = np.random.default_rng(1)
    letters = list("abcdefghijklmnopqrstuvwxyz")
    made = ("".join(rng.choice(letters, size=rng.integers(2, 11))) for _ in range(2 * DISTINCT))
    vocabulary = np.array(list(dict.fromkeys(made))[:DISTINCT], dtype=object)
    weights = 1 / np.arange(1, DISTINCT + 1)
    counts = np.zeros(DISTINCT, dtype=np.int64)
    with path.open("w") as file:
        for _ in range(WORDS // 1_000_000):
            picks = rng.choice(DISTINCT, size=(100_000, 10), p=weights / weights.sum())
            counts += np.bincount(picks.ravel(), minlength=DISTINCT)
            file.write("\n".join(map(" ".join, vocabulary[picks].tolist())) + "\n")
    return Corpus(path, int(np.count_nonzero(counts)), (int(counts[0]), vocabulary[0]))
