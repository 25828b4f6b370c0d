"""Random edits, re-runs and deletions: a result is a fresh kernel's, or is marked stale.

The fresh kernel is modelled here, cell by cell, and the model is itself checked against a real one.
"""

import random
import re

import pytest
from conversation import Kernel

COLLECTIONS, NUMBERS, HELPERS = ["a", "b", "c"], ["k", "m"], ["f", "g"]


class Undefined(Exception):
    pass


class Names(dict):
    def __missing__(self, name):
        raise Undefined(name)


def random_cell(rng, visible):
    """A cell's Rust, and a function that does the same to a `Names`. It reads only `visible`."""
    n = rng.randint(1, 9)
    to, number, helper = rng.choice(COLLECTIONS), rng.choice(NUMBERS), rng.choice(HELPERS)
    x, y = rng.choice(COLLECTIONS), rng.choice(COLLECTIONS)

    def mapped(change):
        return lambda s: [change(s, value) % 1000 for value in s[x]]

    choices = [
        ([], to, f"p.create(0..{n}_i64)", lambda s: list(range(n))),
        ([], to, 'p.read_text("n.txt").map(|l| l.parse::<i64>().unwrap())', lambda s: s["file"]),
        ([x], to, f"{x}", lambda s: s[x]),
        ([x], to, f"{x}.map(|v| (v + {n}) % 1000)", mapped(lambda s, v: v + n)),
        ([x, y], to, f"{x}.flatten([{y}]).sum_globally()", lambda s: [sum(s[x] + s[y])]),
        (
            [x, number],
            to,
            f"{x}.map(move |v| (v * {number} + 1) % 1000)",
            mapped(lambda s, v: v * s[number] + 1),
        ),
        ([x, helper], to, f"{x}.map(|v| {helper}(v) % 1000)", mapped(lambda s, v: v + s[helper])),
        ([], number, f"{n}_i64", lambda s: n),
        ([number], number, f"{number} + {n}", lambda s: s[number] + n),
        ([x], number, f"{x}.to_vec()?.iter().sum::<i64>() % 99", lambda s: sum(s[x]) % 99),
        ([], helper, None, lambda s: n),
    ]
    usable = [it for it in choices if set(it[0]) <= visible]
    reads, name, value, model = rng.choices(usable, [1 + 2 * len(it[0]) for it in usable])[0]
    code = f"let {name} = {value};" if value else f"fn {name}(v: i64) -> i64 {{ v + {n} }}"
    return {"code": code, "name": name, "reads": reads, "model": model}


def fresh(cells, file):
    """What a fresh kernel has after the cells. A cell that lacks a name poisons its own."""
    names = Names(file=file)
    for cell in cells.values():
        try:
            names[cell["name"]] = cell["model"](names)
        except Undefined:
            names.pop(cell["name"], None)
    return names


def visible_before(cells, cell_id):
    earlier = list(cells)[: list(cells).index(cell_id)] if cell_id in cells else cells
    return {cells[it]["name"] for it in earlier}


def check(kernel, cells, file, tally):
    expected = fresh(cells, file)
    for name in {cell["name"] for cell in cells.values()} & set(COLLECTIONS):
        table = kernel.run(name).table
        tally["stale" if table.stale else "fresh"] += 1
        if table.stale:
            assert re.search(r"Run cell \[\d+\] again", table.stale)
        else:
            assert sorted(map(int, table.values)) == sorted(expected[name]), name


@pytest.mark.parametrize("seed", range(4))
def test_every_result_is_fresh_or_marked(kernel, seed):
    rng = random.Random(seed)
    cells, tally, file = {}, {"fresh": 0, "stale": 0}, [5, 6]
    (kernel.folder / "n.txt").write_text("5\n6")
    kernel.run("let p = Pipeline::new();", "pipeline")
    for step in range(70):
        action = rng.choices(["add", "edit", "again", "delete", "file"], [3, 5, 3, 1, 1])[0]
        cell_id = f"cell{step}" if action == "add" or len(cells) < 6 else rng.choice(list(cells))
        visible = visible_before(cells, cell_id)
        if action == "file":
            file = [rng.randint(0, 9) for _ in range(3)]
            (kernel.folder / "n.txt").write_text("\n".join(map(str, file)))
        elif action == "delete" and cell_id in cells:
            del cells[cell_id]
            kernel.run("", "empty", deleted=[cell_id])
        else:
            is_again = (
                action == "again" and set(cells.get(cell_id, {"reads": "?"})["reads"]) <= visible
            )
            cell = cells[cell_id] if is_again else random_cell(rng, visible)
            reply = kernel.attempt(cell["code"], cell_id)
            if reply.content["status"] == "ok":
                cells[cell_id] = cell
            else:
                assert "would be stale" in reply.error
        check(kernel, cells, file, tally)
    assert tally["fresh"] > 20 and tally["stale"] > 0

    # Without the cells that now lack a name, a refresh leaves nothing stale.
    for cell_id in list(cells):
        if not set(cells[cell_id]["reads"]) <= visible_before(cells, cell_id):
            del cells[cell_id]
            kernel.run("", "empty", deleted=[cell_id])
    kernel.run("%refresh")
    stale = tally["stale"]
    check(kernel, cells, file, tally)
    with Kernel(kernel.folder) as real:
        real.run("let p = Pipeline::new();")
        for cell in cells.values():
            real.run(cell["code"])
        check(real, cells, file, tally)
    assert tally["stale"] == stale
