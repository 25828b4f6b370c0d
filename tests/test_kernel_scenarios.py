"""Ways in which notebook kernels fail their users, and the right result for each."""

import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nbformat
import pytest
from conftest import WORD_COUNT, libraries
from conversation import Kernel


def test_outputs_appear_in_order_as_they_happen(kernel):
    code = """
        let p = Pipeline::new();
        show!(p.create([1]));
        println!("between");
        while !std::path::Path::new("seen").exists() { std::thread::yield_now() }
        show!(p.create([2]));
    """

    def release(message):
        if message["msg_type"] == "stream":
            (kernel.folder / "seen").touch()

    reply = kernel.wait(kernel.send(code), timeout=60, seen=release)
    kinds = [it["msg_type"] for it in reply.messages]
    assert kinds == ["status", "execute_input", "display_data", "stream", "display_data"]
    assert [table.values for table in reply.tables] == [["1"], ["2"]]


def test_anything_printed_is_text(kernel):
    assert kernel.run('print!("no newline");').stdout == "no newline"
    raw = 'std::io::Write::write_all(&mut std::io::stdout(), b"a\\xffb")?;'
    assert kernel.run(raw).stdout == "a\ufffdb"
    markers = "EVCXR_BEGIN_CONTENT text/html\n<b>\nEVCXR_END_CONTENT\nEVCXR_EXECUTION_COMPLETE\n"
    reply = kernel.run(f'print!(r"{markers}"); eprint!("é");')
    assert (reply.stdout, reply.stderr, reply.displays) == (markers, "é", [])

    kernel.run("""std::thread::spawn(|| {
        while !std::path::Path::new("go").exists() { std::thread::yield_now() }
        println!("late");
    });""")
    (kernel.folder / "go").touch()
    assert kernel.client.get_iopub_msg(timeout=10)["content"]["text"] == "late\n"
    assert kernel.run("1 + 1").result == "2"


@pytest.mark.parametrize("code", ["let a = std::", "fn f( {", '"open', "let = ;", "}", "1 +", "'"])
def test_a_half_typed_cell_is_an_error(kernel, code):
    assert "cell [1]:1:" in kernel.fail(code)
    assert kernel.run("1 + 1").result == "2"


def test_two_notebooks_at_once_in_odd_folders(tmp_path):
    home = tmp_path / "my hôme"
    shutil.copytree(libraries(), home / "beamcell-cache/libraries" / libraries().name)

    def count(word):
        folder = tmp_path / f"café [{word}] notes"
        folder.mkdir()
        (folder / "a.txt").write_text(f"{word} {word}")
        (folder / "evcxr.toml").write_text('[evcxr]\nopt_level = "broken"\ntmpdir = "here"')
        with Kernel(folder, env=os.environ | {"BEAMCELL_HOME": str(home)}) as kernel:
            for code in WORD_COUNT.values():
                kernel.run(code)
            return kernel.run("collect!(counts)?").table.pairs

    with ThreadPoolExecutor() as pool:
        assert list(pool.map(count, ["one", "two"])) == [{"one": "2"}, {"two": "2"}]
    assert not (home / "beamcell-cache/builds").exists()


def write_crate(folder):
    """A crate with a `serde` feature."""
    (folder / "money/src").mkdir(parents=True)
    (folder / "money/Cargo.toml").write_text("""
        [package]
        name = "money"
        version = "1.0.0"
        edition = "2024"
        [dependencies]
        serde = { version = "1", features = ["derive"], optional = true }
    """)
    (folder / "money/src/lib.rs").write_text("""
        #[derive(Clone)]
        #[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
        pub struct Cents(pub u32);
    """)


def test_a_restart_compiles_no_dependency(kernel):
    write_crate(kernel.folder)
    dep = ':dep money = { path = "money", features = ["serde"] }\nmoney::Cents(3).0'
    assert kernel.run(dep).result == "3"
    cache = Path(kernel.run('print!("{}", std::env::args().last().unwrap());').stdout)
    built = {path: path.stat().st_mtime_ns for path in cache.glob("**/*.rlib")}
    assert any("libmoney" in path.name for path in built)

    kernel.manager.restart_kernel()
    kernel.client.wait_for_ready(timeout=60)
    assert kernel.run(dep).result == "3"
    assert kernel.run('print!("{}", std::env::args().last().unwrap());').stdout == str(cache)
    assert {path: path.stat().st_mtime_ns for path in cache.glob("**/*.rlib")} == built


def test_a_late_dep_loses_nothing_and_gives_element_types(kernel):
    kernel.run("""
        #[derive(Clone, Serialize, Deserialize)]
        struct Visit { day: u32 }
        let p = Pipeline::new();
        let first = Visit { day: 9 };
        let visits = p.create([first.clone()]);
    """)
    built = {path: path.stat().st_mtime_ns for path in libraries().glob("*.so")}
    kernel.run(':dep chrono = { version = "0.4", default-features = false, features = ["serde"] }')
    kernel.run("""
        #[derive(Clone, Serialize, Deserialize)]
        struct Dated { date: chrono::NaiveDate, day: u32 }
        let dated = visits.map(|Visit { day }| {
            Dated { date: chrono::NaiveDate::from_ymd_opt(2024, 3, day).unwrap(), day }
        });
    """)
    assert kernel.run("collect!(dated)?").table.rows == [["2024-03-09", "9"]]
    assert kernel.run("dated.filter(|_| false)").table.types == ["str", "u32"]
    assert kernel.run("first.day").result == "9"
    assert {path: path.stat().st_mtime_ns for path in libraries().glob("*.so")} == built


def test_a_failing_closure_names_its_cell_line_step_and_element(kernel):
    kernel.run("let p = Pipeline::new();\nlet kept = 5;")
    kernel.run("""let pairs = p.create(0..5000).map(|n| (format!("row {n}"), n - 4321));
        let shares = pairs
            .map(|(name, n)| (name, 100 / n))
            .named("share out");""")
    error = kernel.fail("show!(shares);")
    for part in ["divide by zero", "cell [2], line 3", "`share out`", '("row 4321", 0)']:
        assert part in error
    assert len(error.splitlines()) <= 5
    assert kernel.run("(kept, pairs.to_vec()?.len())").result == "(5, 5000)"


def test_an_error_that_the_cell_prints_names_the_cell_too(kernel):
    kernel.run("let p = Pipeline::new();\nlet shares = p.create([0]).map(|n| 100 / n);")
    reply = kernel.run('let e = shares.to_vec().unwrap_err(); print!("{e}"); dbg!(&e); Some(e)')
    for text in [reply.stdout, reply.stderr, reply.result]:
        assert "cell [1], line 2" in text and ".rs:" not in text
    own = "cell-99.rs:1:2 std::string::String"
    reply = kernel.run(f'struct Ride; print!("{own}"); std::any::type_name::<Ride>()')
    assert (reply.stdout, reply.result) == (own, '"Ride"')


def test_values_are_exact_plain_and_bounded(kernel):
    kernel.run("let p = Pipeline::new();")
    for show in ["{}", "collect!({})?"]:
        numbers = kernel.run(show.format("p.create([Some(9007199254740993_i64), None])"))
        assert numbers.table.values == ["9007199254740993", "null"]
        markup = kernel.run(show.format('p.create(["<script>alert(1)</script>".to_string()])'))
        assert markup.table.values == ["<script>alert(1)</script>"]
        assert "<script" not in markup.displays[0]["text/html"]
        many = kernel.run(show.format("p.create(0..1_000_000)"))
        assert many.table.caption.endswith("first 20 of 1,000,000 rows")
    wide = kernel.run('show!(p.create(0..5000).map(|_| "é".repeat(9000)), n = 5000);')
    assert len(str(wide.displays)) < 1_000_000


def test_completion_after_non_ascii_text(counted):
    code = 'let é = "日本語🦀"; counts.sum_per; 1'
    cursor = code.index("; 1")
    reply = counted.client.complete(code, cursor, reply=True, timeout=120)["content"]
    assert reply["matches"] == ["sum_per_key"]
    assert (reply["cursor_start"], reply["cursor_end"]) == (code.index("sum_per"), cursor)


def test_input_is_a_prompt_or_at_its_end(kernel):
    assert kernel.run("std::io::stdin().read_line(&mut String::new())?").result == "0"
    assert "end of input" in kernel.fail('ib::input("name? ")?')
    request = kernel.send('ib::input("name? ")?', allow_stdin=True)
    assert kernel.client.get_stdin_msg(timeout=60)["content"]["prompt"] == "name? "
    kernel.client.input("Zoë")
    assert kernel.wait(request).result == '"Zoë"'


@pytest.mark.parametrize("code", ['panic!("no")', '"x".parse::<u8>()?', "Pipeline::new().run()"])
def test_nbconvert_fails_on_a_failing_cell(tmp_path, code):
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
    nbformat.write(notebook, tmp_path / "a.ipynb")
    command = [sys.executable, "-m", "nbconvert", "--execute", "--to=notebook", "a.ipynb"]
    command.append("--ExecutePreprocessor.kernel_name=beamcell")
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert ran.returncode != 0
    assert "CellExecutionError" in ran.stderr


def test_a_move_closure_leaves_its_variable_usable(counted):
    counted.run('let stop = vec!["the".to_string()];')
    for cell in ["filter", "filter", None]:
        reply = counted.run("words.filter(move |w| !stop.contains(w))", cell)
        assert reply.table.values == ["The", "cat", "end"]
    assert counted.run("stop").result == '["the"]'
    same_cell = (
        'let more = vec!["cat".to_string()]; show!(words.filter(move |w| more.contains(w)));'
    )
    assert counted.run(same_cell + " more").result == '["cat"]'


def test_borrowed_text_and_captures_say_what_to_write(counted):
    error = counted.fail('let letters = p.create(["a", "b"]);')
    assert "map(String::from)" in error and "cell [4]:1:" in error
    counted.run("let least: usize = 3; let stop = vec![String::new()]; let guess = 3;")
    assert "`let guess: usize" in counted.fail("words.filter(move |w| w.len() > guess)")
    for code in [
        "words.filter(|w| w.len() > least)",
        "words.filter(|w| stop.contains(w))",
        "let most = 9; words.filter(|w| w.len() < most)",
    ]:
        assert "write `move`" in counted.fail(code)
    assert "flat_map_into" in counted.fail("lines.flat_map(|l| l.split(' ').map(String::from))")


def test_a_static_exists_once(counted):
    counted.run("""
        use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
        static CALLS: AtomicU64 = AtomicU64::new(0);
        static NAMES: [&str; 1] = ["a"];
        fn next() -> u64 { static INNER: AtomicU64 = AtomicU64::new(0); INNER.fetch_add(1, SeqCst) }
    """)
    counted.run("show!(words.map(|w| { CALLS.fetch_add(1, SeqCst); w })); next();")
    counted.run("CALLS.fetch_add(10, SeqCst); next();")
    assert counted.run("(CALLS.load(SeqCst), next(), NAMES[0])").result == '(14, 2, "a")'


def test_the_host_ends_with_a_killed_kernel(tmp_path):
    kernel = Kernel(tmp_path)
    host = Path("/proc", kernel.run("std::process::id()").result, "cmdline")
    kernel.manager.shutdown_kernel(now=True)
    kernel.client.stop_channels()
    deadline = time.monotonic() + 10
    while host.exists() and host.read_bytes():
        assert time.monotonic() < deadline
        time.sleep(0.05)
