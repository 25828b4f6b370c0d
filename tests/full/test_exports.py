"""Exported notebooks, built with Cargo outside the checkout, and run."""

import os
import re
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

import programs
import pytest
from building import HEAVY, build_beside_kernel, cargo
from conftest import skip_if_missing
from examples import EXAMPLES
from exporting import assert_same_results, export, save
from recording import eventually
from services.kafka import Message

NAMES = sorted(it.stem for it in EXAMPLES.glob("*.ipynb"))
WITH_RUNNERS = ["worker", "flink_at_scale", "sql_on_flink"]


@pytest.fixture(scope="session")
def projects():
    """The same folder in each run, so that Cargo builds only what has changed.

    All are exported before any is built, since Cargo goes by the times of their common files.
    """
    work = os.environ.get("BEAMCELL_EXPORT_TESTS")
    skip_if_missing(not work and "BEAMCELL_EXPORT_TESTS is not set, as .ci/full sets it")
    folder = Path(work)
    folder.mkdir(parents=True, exist_ok=True)
    for name in NAMES:
        export(EXAMPLES / f"{name}.ipynb", folder / name)
    for name in ["cells", "worker", "kafka"]:
        export(save(folder / f"{name}.ipynb", *getattr(programs, name.upper())), folder / name)
    export(save(folder / "all.ipynb"), folder / "all", *(f"--with={it}" for it in HEAVY))
    return folder


def build(projects, name):
    project = projects / "beside" / name
    shutil.rmtree(project, ignore_errors=True)
    shutil.copytree(projects / name, project)
    shutil.copytree(projects / "all/runtime", project / "runtime", dirs_exist_ok=True)
    # Optimizing is most of the time, and only these two compute much.
    quick = [f"beamcell-{it}" for it in HEAVY] + [name] * (
        name not in ["use_gpus", "run_inference"]
    )
    return build_beside_kernel(project, runners=name in WITH_RUNNERS, unoptimized=quick)


def build_alone(projects, name):
    """Not optimized, for a program that needs a DataFusion of its own."""
    target = projects / "target"
    settings = ["--config=profile.dev.debug=false", "--config=profile.dev.incremental=false"]
    cargo(projects / name, ["build", *settings], CARGO_TARGET_DIR=str(target))
    return [target / "debug" / name]


def run(command, folder, *flags, timeout=600):
    environment = os.environ | {"BEAMCELL_HOME": str(folder / "home")}
    return subprocess.run(
        [*command, *flags],
        cwd=folder,
        env=environment,
        capture_output=True,
        text=True,
        timeout=timeout,
    )


@contextmanager
def running(command, folder, *flags):
    with subprocess.Popen([*command, *flags], cwd=folder, stderr=subprocess.PIPE) as process:
        try:
            yield process
        finally:
            process.kill()


def lines_in(folder, pattern):
    return [line for it in folder.glob(pattern) for line in it.read_text().splitlines()]


@pytest.mark.parametrize("name", NAMES)
def test_an_example_gives_the_notebooks_results(projects, tmp_path, name):
    command = (build_alone if name == "sql_on_flink" else build)(projects, name)
    done = run(command, tmp_path)
    assert done.returncode == 0, done.stderr
    notebook = EXAMPLES / f"{name}.ipynb"
    # A job's name and address differ from run to run.
    assert_same_results(notebook, done.stdout, only_tables=name in WITH_RUNNERS)


def test_a_project_builds_and_runs_just_as_the_docs_say(projects):
    name = "streaming_taxi_rides"
    command = ["env", f"CARGO_TARGET_DIR={projects / 'target'}", "cargo", "run", "--release"]
    done = run(command, projects / name, timeout=7200)
    shutil.rmtree(projects / name / "home", ignore_errors=True)
    assert done.returncode == 0, done.stderr
    assert "warning" not in done.stderr
    assert_same_results(EXAMPLES / f"{name}.ipynb", done.stdout)


@pytest.fixture(scope="session")
def cells(projects):
    return build(projects, "cells")


def test_a_program_does_what_its_cells_do(cells, tmp_path):
    done = run(cells, tmp_path, "--size", "5")
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("2\nkept: 3 rows\n")
    assert re.search(r"\nWall time: [\d.]+ s\nn \[1, 2, 3\] n 2\n", done.stdout)
    assert done.stdout.endswith('one "# two\n{three}\n35\n45\n55\n')


def test_no_show_computes_nothing_but_the_sinks(cells, tmp_path):
    done = run(cells, tmp_path, "--no_show", "--broken")
    assert done.returncode == 0 and "rows" not in done.stdout
    assert lines_in(tmp_path, "out/kept-*") == ["33", "43", "53"]


@pytest.mark.parametrize(
    ("flag", "status", "message"),
    [
        ("--sise=1", 2, "a similar argument exists: '--size'"),
        ("--size=big", 1, "error: --size cannot be `big`"),
        ("--size", 1, "error: --size needs a value"),
        ("--overflow", 1, "error: attempt to subtract with overflow\n  at src/main.rs:"),
        ("--broken", 1, "error: bad 3\n  at src/main.rs:"),
    ],
)
def test_a_failure_is_one_clean_message(cells, tmp_path, flag, status, message):
    done = run(cells, tmp_path, flag)
    assert done.returncode == status and message in done.stderr
    assert done.stderr.count("error") == 1 and "panicked" not in done.stderr
    assert not (tmp_path / "out").exists()


def test_a_second_signal_kills(cells, tmp_path):
    with running(cells, tmp_path, "--sleep=600") as process:
        eventually((tmp_path / "waiting").exists)
        time.sleep(0.5)
        process.send_signal(signal.SIGINT)
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.5)
        process.terminate()
        assert process.wait(60) == -signal.SIGTERM


@pytest.mark.parametrize("runner", ["DirectRunner", "PrismRunner"])
def test_a_worker_gets_values_and_repeats_no_effect(projects, tmp_path, runner):
    skip_if_missing(runner == "PrismRunner" and not shutil.which("prism") and "Prism is missing")
    (tmp_path / "scale").write_text("10\n")
    done = run(build(projects, "worker"), tmp_path, f"--runner={runner}", "--count=3")
    assert sorted(lines_in(tmp_path, "out/first-*")) == ["303", "313", "323"], done.stderr
    assert (tmp_path / "effects").read_text() == "x"
    if runner == "DirectRunner":
        assert done.returncode == 0
    else:
        assert done.returncode == 1 and "`since` cannot travel" in done.stderr


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM])
def test_a_kafka_job_that_is_ended_in_mid_window_misses_nothing(projects, kafka, tmp_path, ending):
    topic = f"export-{uuid4().hex}"
    kafka.create_topic(topic, 2)
    kafka.create_topic(f"{topic}-seen")
    command = [*build(projects, "kafka"), f"--brokers={kafka.address}", "--topic", topic]
    # Ahead of the clock, so that only records move the watermark. Kafka allows an hour.
    start = (int(time.time()) // 60 + 20) * 60

    def produce(numbers, second):
        kafka.produce(
            topic, (Message(str(it), None, it % 2, (start + second) * 1000) for it in numbers)
        )

    def written():
        return {int(it) for it in lines_in(tmp_path, "out/windows-*")}

    with running(command, tmp_path) as process:
        produce(range(100), 1)
        produce(range(100, 200), 90)
        eventually(lambda: len(kafka.consume_all(f"{topic}-seen")) == 200)
        eventually(lambda: written() == set(range(100)))
        process.send_signal(ending)
        assert process.wait(60) == (-ending if ending == signal.SIGKILL else 128 + ending)
        assert b"texts is not shown: it would consume" in process.stderr.read()
    assert written() == set(range(100))

    produce(range(200, 300), 100)
    with running(command, tmp_path):
        produce(range(300, 302), 200)
        eventually(lambda: written() == set(range(300)))
        eventually(lambda: kafka.committed(topic, topic) == {0: 150, 1: 150})
