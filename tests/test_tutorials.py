"""The tutorials: unsolved, with the mistakes that their checks know, and solved."""

import re

import nbformat
import pytest
from conversation import Table
from tutorials import NAMES, TUTORIALS, code_cells, kernel_in, outputs, read, solutions

# The exercise, a part of its solution, what a learner writes instead, and a part of the hint.
MISTAKES = [
    ("1.1", '"Park"', '"Park", "Park"', "three names"),
    ("1.2", "100 + ", "", "unlocking"),
    ("1.3", "trip.from, trip.to", "trip.to, trip.from", "wrong way round"),
    ("2.1", "> limit", ">= limit", "exactly 30"),
    ("2.1", "> limit", "> 0", "First `filter`"),
    ("2.2", ".trim()", "", "removes the spaces"),
    ("2.2", "!fault.is_empty()", "true", "empty parts"),
    ("2.3", ".trim_end_matches('%')", "", "its sign"),
    ("2.4", "30..", "30..=", "ended at 30"),
    ("3.1", "sum_per_key", "max_per_key", "sum for each key"),
    ("3.2", ".distinct()", "", "counts trips"),
    ("3.3", "left_join(districts)", "join(districts.map_values(Some))", "keeps it"),
    ("3.4", "u32::MAX", "0", "starts at 0"),
    ("4.1", '.window_into(Window::fixed("30m"))', "", "of all time"),
    ("4.2", "60 * trip.minutes as u64", "0", "started in that hour"),
    ("4.3", '"2h", "1h"', '"1h", "1h"', "size first"),
    ("4.4", ">= 2", ">= 1", "of one trip"),
    ("5.1", ">= 15", "> 15", "exactly 15"),
    ("5.2", "*.jsonl", "monday.jsonl", "Monday alone"),
    ("5.2", ".map(", ".filter(|it| it.cents.is_some()).map(", "no price"),
    ("5.3", "row.line", "row.line - 1", "each has a `line`"),
    ("5.4", "Bill { id: trip.id, minutes: trip.minutes }", "(trip.id, trip.minutes)", "A pair's"),
    ("6.1", '"08:11"', '"08:02"', "late only if"),
    ("6.2", ".accumulating()", "", "only the late element"),
    ("6.2", '.allowed_lateness("15m")', "", "was dropped"),
    ("6.3", ".accumulating()", "", "starts from nothing"),
    ("6.4", "== 3", ">= 3", "Warn once"),
    ("7.1", ".distinct()", "", "A repeat"),
    ("7.2", "*gain != 0", "true", "as they began"),
    ("7.2", "Action::Take", "Action::Return", "reversed"),
    ("7.3", "pair[0].action == Action::Take && pair[1].action == Action::Return", "true", "pair"),
    ("7.4", "event.action == Action::Take", "true", "returns too"),
    ("7.5", "event.action == Action::Take", "true", "no timer"),
    ("7.5", 'scope.clear_timer("missing");', "", "came back in time"),
]


def gist(output):
    """All but the order of a table's rows, and the time at which a recording began."""
    if output.output_type == "stream":
        return output.name, output.text
    if "<table" not in output.data.get("text/html", ""):
        return output.data["text/plain"]
    table = Table.from_html(output.data["text/html"])
    return table.caption.split("recorded from")[0], table.names, sorted(table.rows), table.stale


def hints_for(kernel, mistakes, solved, cell):
    """They share a cell, each in a block, to save compiles."""
    blocks = []
    for number, right, wrong, _ in mistakes:
        assert right in solved[number]
        blocks.append(f"{{\n{solved[number].replace(right, wrong, 1)}\n}}")
    said = kernel.run("\n".join(blocks), cell).stdout
    verdicts = re.findall(r"^Exercise ([\d.]+): (.*)", said, re.M)
    assert verdicts == [(number, "not right.") for number, *_ in mistakes], said
    return re.findall(r"Hint: (.*)", said)


@pytest.mark.parametrize("name", NAMES)
def test_a_learner_works_through_it(tmp_path, name):
    notebook = read(name)
    solved = solutions(notebook)
    cells = {number: f"exercise-{number.replace('.', '-')}" for number in solved}
    mistakes = [it for it in MISTAKES if it[0].startswith(name[0])]
    assert {number for number, *_ in mistakes} == set(solved) != set()

    with kernel_in(tmp_path) as kernel:
        said = {}
        for cell in code_cells(notebook):
            reply = kernel.run(cell.source, cell.id)
            assert list(map(gist, outputs(reply))) == list(map(gist, cell.outputs)), cell.source
            said[cell.id] = reply.stdout
        for number, cell in cells.items():
            assert said[cell].startswith(f"Exercise {number}: not yet.")

        hints = hints_for(kernel, mistakes, solved, cells[max(cells)])
        for (number, *_, expected), hint in zip(mistakes, hints, strict=True):
            assert expected in hint, number

        for number, source in solved.items():
            assert kernel.run(source, cells[number]).stdout == f"Exercise {number}: correct.\n"


def test_a_fault_in_an_answer_fails_its_cell(tmp_path):
    with kernel_in(tmp_path) as kernel:
        kernel.run(":dep ./checks\nuse checks::check;\nlet xs = Pipeline::new().create([0_u32]);")
        in_a_step = kernel.fail('check!("1.2", xs.map(|x| x - 1));')
        assert "overflow" in in_a_step and "on element 0" in in_a_step
        assert "not a duration" in kernel.fail('check!("1.2", xs.window_into(Window::fixed("x")));')
        assert "no exercise 9.9" in kernel.fail('check!("9.9", xs);')


@pytest.mark.parametrize("name", NAMES)
def test_it_is_small_and_names_no_folder_of_this_machine(name):
    text = (TUTORIALS / f"{name}.ipynb").read_text()
    assert len(text) < 40_000
    assert not re.search(r"/(tmp|home|root|Users)/", text)


def test_the_index_leads_to_every_notebook():
    folder = TUTORIALS.parent
    index = nbformat.read(folder / "index.ipynb", as_version=4)
    links = {it for cell in index.cells for it in re.findall(r"\]\((.*?)\)", cell.source)}
    notebooks = [*folder.glob("examples/*.ipynb"), *TUTORIALS.glob("*.ipynb")]
    assert {it.relative_to(folder).as_posix() for it in notebooks} <= links
