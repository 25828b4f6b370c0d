"""Groupings larger than the memory budget."""

from pathlib import Path

BUDGET = 128 << 20
VALUE_BYTES = 200
VALUES = 4 * BUDGET // VALUE_BYTES


def memory(pid, name):
    return int(Path(f"/proc/{pid}/status").read_text().split(f"{name}:")[1].split()[0]) << 10


def test_a_grouping_of_four_budgets_stays_near_one(kernel):
    pid = kernel.run(f"ib::options().memory_budget({BUDGET}); std::process::id()").result
    table = kernel.run(f"""
        show!(Pipeline::new().create(0..1000_u64)
            .flat_map(|part| (part..{VALUES}).step_by(1000))
            .map(|i| (i % 50_000, format!("{{i:0{VALUE_BYTES}}}")))
            .group_by_key()
            .map(|(key, texts)| {{
                let numbers = texts.iter().map(|it| it.parse::<u64>().unwrap());
                (1_u64, numbers.filter(|it| it % 50_000 == key).sum::<u64>())
            }})
            .reduce_globally(|a, b| (a.0 + b.0, a.1 + b.1)))""").table
    assert table.rows == [["50000", str(sum(range(VALUES)))]]
    assert memory(pid, "VmHWM") <= BUDGET * 1.25


def test_the_end_of_a_chain_is_cached_in_place_of_its_large_grouping(kernel):
    first = kernel.run("""
        let sizes = Pipeline::new().create(0..1000_u64)
            .flat_map(|i| { if i == 0 { println!("ran") } i * 1000..(i + 1) * 1000 })
            .count_per_element().map(|(key, count)| key * count);
        show!(sizes)""")
    second = kernel.run("show!(sizes.sum_globally())")
    assert (first.stdout, second.stdout) == ("ran\n", "")
    assert second.table.values == [str(sum(range(1_000_000)))]
