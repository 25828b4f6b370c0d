"""What is kept through an interrupt, and what comes back after a crash."""

import threading

import pytest
from conftest import WORD_COUNT


def assert_intact(counted):
    assert counted.run("counts").table.caption.endswith("(cached)")
    assert counted.run("unique.get()").result == "5"


@pytest.fixture
def with_state(counted):
    """A cache, and a variable that no snapshot could bring back."""
    counted.run("let unique = std::cell::Cell::new(1); unique.set(5); show!(counts);")
    return counted


def test_interrupting_a_compile_keeps_everything(with_state):
    endless = "#[allow(long_running_const_eval)] const N: u64 = loop {}; N"
    request = with_state.send(endless)
    threading.Timer(1, with_state.manager.interrupt_kernel).start()
    assert with_state.wait(request, timeout=30).content["ename"] == "Interrupted"
    assert_intact(with_state)


@pytest.mark.parametrize(
    "code",
    [
        "show!(p.create([1]).flat_map(|_| 0_u64..).count_globally());",
        "p.create(0..999).map(|_| std::thread::sleep(std::time::Duration::from_secs(5))).to_vec()?",
    ],
)
def test_interrupting_a_pipeline_keeps_everything(with_state, code):
    reply = with_state.interrupt(code, when="<progress")
    assert reply.content["ename"] == "Interrupted"
    assert_intact(with_state)


def test_interrupting_a_command_or_a_prompt_keeps_everything(with_state):
    assert with_state.interrupt("!echo on; sleep 99", when="on").content["ename"] == "Interrupted"
    request = with_state.send('ib::input("?")?', allow_stdin=True)
    with_state.client.get_stdin_msg(timeout=60)
    with_state.manager.interrupt_kernel()
    assert with_state.wait(request, timeout=30).content["ename"] == "Interrupted"
    assert_intact(with_state)


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ('println!("spinning"); loop {}', "did not stop"),
        ("words.map(|_| -> u8 { std::process::abort() })", "SIGABRT"),
        (
            "fn down(n: u64) -> u64 { std::hint::black_box(down(n + 1)) + 1 } "
            "words.map(|_| down(0))",
            "overflowed its stack",
        ),
    ],
)
def test_pipelines_come_back_without_side_effects(counted, code, said):
    counted.run("""
        use std::io::Write;
        let mut log = std::fs::File::options().append(true).create(true).open("log")?;
        write!(log, "once")?;
        std::fs::write("least", "3")?;
        let mut least: usize = std::fs::read_to_string("least")?.parse()?;
        std::fs::remove_file("least")?;
        let is_the = |w: &String| w.eq_ignore_ascii_case("the");
        let kept = words.filter(move |w| w.len() == least && !is_the(w));
        least = 99;
        kept.write_text("out/kept");
        p.run()?;
    """)
    (counted.folder / "out/kept-00000-of-00001").unlink()
    reply = counted.interrupt(code, when="spinning")
    assert said in reply.error + reply.stderr and "%recover" in reply.error

    assert "`log` (cell [4])" in counted.run("%recover").stderr
    assert counted.run("kept").table.values == ["cat", "end"]
    assert counted.run("least").result == "99"
    assert "Run cell [4] again" in counted.fail("log")
    assert (counted.folder / "log").read_text() == "once"
    assert not (counted.folder / "out/kept-00000-of-00001").exists()
    counted.run(WORD_COUNT["split"].replace("String::from", "str::to_lowercase"), "split")
    assert counted.run("counts").table.pairs["the"] == "2"
    counted.run("p.run()?;")
    assert (counted.folder / "out/kept-00000-of-00001").read_text() == "cat\nend\n"


def test_a_sink_that_cannot_come_back_stops_the_run(counted):
    counted.run("""
        fn make() -> std::sync::Arc<std::sync::Mutex<u8>> { Default::default() }
        let shared = make();
        words.map(move |_| *shared.lock().unwrap()).write_text("out/a");
    """)
    counted.run('words.write_text("out/b");')
    counted.fail("std::process::exit(3);")
    assert counted.run("counts").table.pairs["the"] == "1"
    assert "Run cell [4] again" in counted.fail("p.run()?;")


def test_recover_ends_a_step_that_never_returns(counted):
    reply = counted.interrupt("words.map(|_| -> u8 { loop {} })", when="<progress")
    assert "has not returned" in reply.error
    host = counted.run("std::process::id()").result
    counted.run("%recover")
    assert counted.run("std::process::id()").result != host
    assert counted.run("counts").table.pairs["cat"] == "1"
