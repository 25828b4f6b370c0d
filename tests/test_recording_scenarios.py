"""Recording and replaying streams that need no broker."""

import re
import stat
import time

import pytest
from recording import (
    SCRIPTED,
    append,
    description,
    eventually,
    start,
    wait_for_elements,
    wait_for_output,
)

SUMS = """
    let p = Pipeline::new();
    let numbers = p.read_stream(Scripted("a"));
    let sums = numbers.window_into(Window::fixed("10s")).sum_globally();
"""
TAIL = 'let p = Pipeline::new();\nlet log = p.tail_text("app.log");'


@pytest.fixture
def kernel(tmp_path):
    with start(tmp_path) as started:
        yield started


def readers(folder):
    return len((folder / "readers").read_text())


def test_a_replay_drops_the_late_element_as_the_live_run_did(tmp_path):
    append(tmp_path / "a", "1 @1", "wm 11", "100 @2", "end")
    with start(tmp_path) as kernel:
        live = kernel.run(SCRIPTED + SUMS + "show!(sums);").table
        assert live.values == ["1"]
        assert "1 element dropped as late; the stream finished" in live.caption
        assert kernel.run("show!(sums);").table.rows == live.rows
    with start(tmp_path) as kernel:
        kernel.run("let unrelated = 1; fn helper() {}")
        replayed = kernel.run(SCRIPTED + SUMS + "show!(sums);").table
        assert (replayed.rows, replayed.caption) == (live.rows, live.caption)
        assert re.search(r"recorded from 20\d\d-\d\d-\d\dT", replayed.caption)
        assert readers(tmp_path) == 1
        # Other code is another source.
        kernel.run(SCRIPTED.replace("value.parse()?", "value.parse::<i64>()? * 2") + SUMS)
        assert kernel.run("show!(sums);").table.values == ["2"]


def test_clearing_leaves_the_users_files(kernel):
    cache = kernel.folder / "cache"
    ours = cache / "beamcell-recordings"
    cache.mkdir()
    append(kernel.folder / "app.log", "one")
    kernel.run(TAIL + "show!(log, n = 1);")
    (recording,) = ours.glob("*.rec")
    assert stat.S_IMODE(recording.stat().st_mode) == 0o600
    assert stat.S_IMODE(ours.stat().st_mode) == 0o700
    mine = [cache / "notes.txt", ours / "notes.rec", ours / f"{'0' * 32}.rec"]
    for path in mine:
        path.write_text("mine")
    assert len(kernel.run("ib::recordings::describe_all()").table.rows) == 1
    kernel.run("ib::recordings::clear(p)?; ib::evict_recorded_data()?;")
    assert description(kernel)["state"] == "not started"
    assert {path for path in cache.rglob("*") if path.is_file()} == set(mine)
    assert all(path.read_text() == "mine" for path in mine)


def test_an_interrupted_show_runs_again_on_the_one_reader(kernel):
    append(kernel.folder / "a", "1 @1", "2 @2")
    kernel.run(SCRIPTED + SUMS)
    first = kernel.interrupt("show!(numbers);", when="at least 2 rows")
    assert first.content["ename"] == "Interrupted"
    assert first.table.values == ["1", "2"]
    assert "interrupted" in first.table.caption
    append(kernel.folder / "a", "3 @3")
    again = kernel.run("show!(numbers, n = 3);").table
    assert again.values == ["1", "2", "3"]
    assert "at least 3 rows; stopped at `n`" in again.caption
    assert readers(kernel.folder) == 1


def test_an_idle_source_lets_windows_close_only_while_it_is_caught_up(kernel):
    a, b = kernel.folder / "a", kernel.folder / "b"
    append(a, "1 @1", "wm 11")
    kernel.run(f"""{SCRIPTED}
        let p = Pipeline::new();
        let both = p.read_stream(Scripted("a")).flatten([p.read_stream(Scripted("b"))]);
        let sums = both.window_into(Window::fixed("10s")).sum_globally();""")

    def complete(seconds):
        return kernel.run(f'sums.to_vec_with(|it| it.duration("{seconds}s"))?').result

    assert complete(3) == "[]"
    append(b, "idle")
    assert kernel.run("show!(sums, n = 1);").table.values == ["1"]
    append(b, "away")
    time.sleep(2.5)
    append(a, "2 @12", "wm 21")
    assert complete(int(float(description(kernel)["seconds"])) + 2) == "[1]"
    append(b, "40 @13", "wm 21")
    assert kernel.run("show!(sums, n = 2);").table.values == ["1", "42"]


@pytest.mark.parametrize(
    ("option", "why"),
    [('recording_duration("1s")?', "duration limit"), ("recording_size_limit(20_000)", "size")],
)
def test_windows_cut_short_are_marked_or_left_out(kernel, option, why):
    append(kernel.folder / "a", "1 @1", "wm 11", "5 @12", *["0 @13"] * 2000)
    kernel.run(f"ib::options().{option};{SCRIPTED}{SUMS}")
    table = kernel.run("show!(sums);").table
    assert table.rows == [["1", "complete"], ["5", "cut short"]]
    assert why in table.caption
    assert why in description(kernel)["why it stopped"]
    reply = kernel.run("sums.to_vec()?")
    assert reply.result == "[1]"
    assert why in reply.stderr
    assert "left out: 1 row of windows cut short" in reply.stderr
    reply = kernel.run("collect!(sums)?")
    assert reply.table.values == ["1"]
    assert "left out" in reply.stderr
    assert kernel.run("collect!(sums, include_incomplete = true)?").table.values == ["1", "5"]


def test_each_folder_has_its_own_log_and_a_second_kernel_follows(tmp_path):
    here, there, root = tmp_path / "here", tmp_path / "there", tmp_path / "cache"
    for folder in here, there:
        folder.mkdir()
        append(folder / "app.log", folder.name)
    with start(here, root) as writer, start(here, root) as follower, start(there, root) as other:
        assert writer.run(TAIL + "show!(log, n = 1);").table.values == ["here"]
        assert other.run(TAIL + "show!(log, n = 1);").table.values == ["there"]
        follower.run(TAIL)
        assert "another kernel" in follower.fail("ib::recordings::clear(p)?;")
        request = follower.send(
            'show!(log.map(|it| { std::thread::sleep(\
            std::time::Duration::from_secs(if it == "slow" { 8 } else { 0 })); it }));'
        )
        append(here / "app.log", "more")
        wait_for_output(follower, request, "at least 2 rows")
        append(here / "app.log", "slow")
        wait_for_elements(writer, 3)
        assert "is being read" in writer.fail("ib::recordings::clear(p)?;")
        assert follower.wait(request).table.values == ["here", "more", "slow"]
        assert len(list(root.rglob("*.rec"))) == 2
        writer.run("ib::recordings::clear(p)?;")


def test_a_stream_shows_its_latest_rows_in_place(kernel):
    kernel.run("""
        ib::options().recording_duration("1500ms")?;
        let numbers = Pipeline::new().generate_sequence(Sequence::every("10ms"));""")
    reply = kernel.run("show!(numbers);")
    kinds = [it["msg_type"] for it in reply.messages if "<table" in str(it["content"])]
    assert kinds[0] == "display_data"
    assert set(kinds[1:]) == {"update_display_data"}
    count = int(re.match(r"numbers: latest 20 of (\d+) rows", reply.table.caption)[1])
    assert reply.table.values == [str(it) for it in range(count - 20, count)]
    first = kernel.run('show!(numbers, duration = "500ms");').table
    assert "stopped after 500ms of recorded time" in first.caption
    assert 0 < int(first.values[-1]) <= 50


def test_a_log_is_followed_through_rotation(kernel):
    log = kernel.folder / "app.log"
    log.write_bytes("\ufeffé\r\n\npar".encode())
    kernel.run(TAIL + "ib::recordings::record(p)?;")
    wait_for_elements(kernel, 2)
    append(log, "tial")
    log.rename(kernel.folder / "app.log.1")
    append(log, "renamed")
    wait_for_elements(kernel, 4)
    append(kernel.folder / "app.log.1", "straggler")
    wait_for_elements(kernel, 5)
    log.write_text("emptied, and longer than it was\n")
    assert kernel.run("show!(log, n = 6);").table.values == [
        *["é", "", "partial", "renamed", "straggler"],
        "emptied, and longer than it was",
    ]


def test_a_source_that_fails_says_why_and_can_be_tried_again(kernel):
    kernel.run(TAIL)
    assert "app.log: No such file" in kernel.fail("show!(log);")
    (kernel.folder / "app.log").write_bytes(b"good\nbad \xff\n")
    assert "line 2 is not UTF-8" in kernel.fail("show!(log);")
    table = kernel.run("show!(log);").table
    assert table.values == ["good"]
    assert "stopped on an error" in table.caption


def test_event_time_can_be_edited_over_one_recording(kernel):
    append(kernel.folder / "app.log", 1, 2, 15, 31)
    kernel.run(TAIL + "ib::recordings::record(p)?;")
    wait_for_elements(kernel, 4)
    kernel.run("ib::recordings::stop(p)?;")
    (kernel.folder / "app.log").unlink()
    timed = """let timed = log.map(|it| it.parse::<i64>().unwrap())
        .event_time(|&it| Timestamp::from_secs(it), "5s");"""
    kernel.run(timed, "timed")
    kernel.run('let sums = timed.window_into(Window::fixed("10s")).sum_globally();')
    assert kernel.run("sums.to_vec()?").result == "[3, 15]"
    kernel.run(timed.replace('"5s"', '"20s"'), "timed")
    assert kernel.run("sums.to_vec()?").result == "[3]"
    assert "before any window" in kernel.fail('sums.event_time(|_| Timestamp::MIN, "1s");')
    assert "event_time" in kernel.fail("show!(log.with_timestamps(|_| Timestamp::from_secs(1)));")


def test_a_second_source_starts_a_new_recording_and_keeps_the_first(kernel):
    append(kernel.folder / "app.log", "first")
    kernel.run(TAIL + "show!(log, n = 1);")
    (kernel.folder / "app.log").write_text("second\n")
    kernel.run('let ticks = p.generate_sequence(Sequence::every("1s"));', "ticks")
    reply = kernel.run("show!(log, n = 1);")
    assert reply.table.values == ["second"]
    assert "sources changed" in reply.stderr
    assert "is kept" in reply.stderr
    assert kernel.run("show!(log, n = 1);", "other", ["ticks"]).table.values == ["first"]


def test_without_replay_each_show_records_anew_and_older_values_go_stale(kernel):
    append(kernel.folder / "app.log", "first")
    kernel.run(TAIL + "let seen = log.to_vec_with(|it| it.n(1))?;")
    (kernel.folder / "app.log").write_text("second\n")
    assert "STALE" not in kernel.run("seen.len()").stderr
    kernel.run("ib::options().enable_recording_replay(false);")
    assert kernel.run("show!(log, n = 1);").table.values == ["second"]
    assert "STALE" in kernel.run("seen.len()").stderr


def test_a_saved_recording_is_a_source(kernel):
    append(kernel.folder / "a", "1 @1", "wm 11", "100 @2", "7 @15")
    kernel.run(SCRIPTED + SUMS + "ib::recordings::record(p)?;")
    wait_for_elements(kernel, 3)
    assert "left as it is" in kernel.fail('ib::recordings::save(p, "a")?;')
    table = kernel.run("""
        ib::recordings::save(p, "saved/a.rec")?;
        ib::recordings::clear(p)?;
        let saved = Pipeline::new().read_recording::<i64>("saved/a.rec");
        show!(saved.window_into(Window::fixed("10s")).sum_globally());""").table
    assert table.rows == [["1", "complete"], ["7", "cut short"]]
    assert "dropped as late" in table.caption
    wrong = 'show!(Pipeline::new().read_recording::<String>("saved/a.rec"));'
    assert "is not a `String`" in kernel.fail(wrong)


def test_sinks_run_live_and_take_a_recording_only_when_asked(kernel):
    a, out = kernel.folder / "a", kernel.folder / "out"

    def written(prefix):
        return sorted(path.read_text() for path in out.glob(f"{prefix}-*"))

    append(a, "1 @1", "wm 11", "2 @12")
    kernel.run(SCRIPTED + SUMS)
    kernel.run('sums.write_text("out/live");', "sink")
    kernel.run("show!(sums, n = 1); ib::recordings::stop(p)?;")
    assert not out.exists()
    for run in [1, 2]:
        a.write_text("5 @1\nwm 11\n6 @12\n")
        request = kernel.send("p.run()?;")
        eventually(lambda run=run: written("live") == ["5\n"] * run)
        kernel.manager.interrupt_kernel()
        assert kernel.wait(request).content["ename"] == "Interrupted"
    kernel.run('sums.write_text("out/replayed");', "sink")
    assert "still open are not written" in kernel.run("p.run_recorded()?;").stderr
    assert (written("live"), written("replayed")) == (["5\n", "5\n"], ["1\n"])
    kernel.run('numbers.write_text("out/all");', "sink")
    assert "window_into" in kernel.fail("p.run()?;")
