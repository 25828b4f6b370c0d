"""The wheel, in a read-only virtual environment, for a user who has only Python and Rust."""

import json
import os
import platform
import shutil
import subprocess
from zipfile import ZipFile

import browser
import nbformat
import pytest
from conftest import REPOSITORY, WORD_COUNT
from playwright.sync_api import expect
from stranger import Stranger, build_wheel


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    built = build_wheel(tmp_path_factory.mktemp("wheel"))
    yield built
    built.unlink()


@pytest.fixture(scope="module")
def user(wheel):
    with Stranger() as user:
        user.install(wheel)
        user.run(shutil.which("chmod"), "-R", "a-w", user.venv)
        yield user


def execute(user, cells, **env):
    """Runs cells with the environment's own Jupyter, and gives each one's outputs as text."""
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(it) for it in cells])
    nbformat.write(notebook, user.home / "cells.ipynb")
    command = [user.venv / "bin/jupyter-nbconvert", "--execute", "--allow-errors", "--to=notebook"]
    options = ["--stdout", "--ExecutePreprocessor.kernel_name=beamcell"]
    ran = json.loads(user.run(*command, *options, "cells.ipynb", **env))

    def text(output):
        plain = output.get("data", {}).get("text/plain", [])
        return "".join(output.get("text") or output.get("traceback") or plain)

    return ["".join(map(text, cell["outputs"])) for cell in ran["cells"]]


def assert_nothing_was_built_or_fetched(user):
    assert set(os.listdir(user.home / ".cache/beamcell/beamcell-cache")) == {"kernels"}
    assert not (user.home / ".cargo/registry").exists()


def test_jupyterlab_shows_the_word_count_with_no_set_up(user):
    user.run(shutil.which("cp"), "-R", user.venv / "share/beamcell/notebooks/examples", "mine")
    user.run(shutil.which("chmod"), "-R", "u+w", "mine")
    lab = [user.venv / "bin/jupyter-lab", "--LabApp.default_url=/lab/tree/mine/word_count.ipynb"]
    with (
        browser.serving(user.command(*lab), user.home, user.env) as address,
        browser.opened(address) as notebook,
    ):
        browser.count_words(notebook)
        expect(notebook.run("collect!(counts")).to_contain_text("tide")
    assert (user.home / "mine/data/harbour.txt").stat().st_uid != 0
    assert_nothing_was_built_or_fetched(user)


def test_beamcell_lab_uses_what_the_package_has(user):
    # So that JupyterLab does not open the other test's tabs again.
    folder, lab = user.home / "second", user.command(user.venv / "bin/beamcell", "lab")
    user.run(shutil.which("mkdir"), folder)
    with browser.serving(lab, folder, user.env) as url, browser.opened(url) as notebook:
        notebook.run("%%writefile")
        expect(notebook.run("read_text")).to_contain_text("1–3 of")
    assert not (folder / "jupyter-data/kernels").exists()
    assert_nothing_was_built_or_fetched(user)


def test_every_part_works_stripped_and_without_its_source(user, pubsub):
    topic, subscription = "projects/wheel/topics/t", "projects/wheel/subscriptions/s"
    pubsub.create_topic(topic)
    pubsub.create_subscription(subscription, topic)
    (user.home / "a.txt").write_text("one two one")
    *_, sql, parquet, _, gpu, mistake, panic = execute(
        user,
        [
            *WORD_COUNT.values(),
            "%%beam_sql\nSELECT sum(value) * 1111 AS total FROM counts",
            """#[derive(Clone, Serialize, Deserialize)]
            struct Count { word: String, n: u64 }
            counts.map(|(word, n)| Count { word, n }).write_parquet("out/counts");
            p.run()?;
            let back = Pipeline::new().read_parquet::<Count>("out/counts*.parquet");
            let df = collect!(back)?;
            println!("sum {}", df.column("n")?.u64()?.iter().flatten().sum::<u64>());""",
            f"""let q = Pipeline::new();
            q.create(["sent".to_string()]).write_pubsub(PubSub::topic("{topic}"));
            q.run()?;""",
            "#[gpu] fn double(x: u32) -> u32 { x * 2 }\ndouble(21)",
            "show!(counts.map(|_| std::time::Instant::now()).no_such_step());",
            'show!(counts.map(|it| -> u64 { panic!("no {}", it.1 / 9) }));',
        ],
        PUBSUB_EMULATOR_HOST=pubsub.host,
    )
    assert "3333" in sql
    assert "sum 3" in parquet
    assert [it.data for it in pubsub.pull(subscription)] == [b"sent"]
    assert gpu == "42"
    assert "no_such_step" in mistake and "cell [8]" in mistake
    assert "no 0" in panic and "cell [9]" in panic
    assert_nothing_was_built_or_fetched(user)


def test_completion_works_once_cargo_may_fetch(user):
    # The first answers may be empty, while Cargo fetches.
    code = """
from jupyter_client.manager import run_kernel
with run_kernel(kernel_name="beamcell") as client:
    client.execute_interactive("let xs = Pipeline::new().create([1]);", timeout=300)
    asked = (client.complete("xs.count_p", reply=True, timeout=300) for _ in range(5))
    print(next(filter(None, (it["content"]["matches"] for it in asked)), None))
"""
    online = {"CARGO_NET_OFFLINE": "false", "CARGO_HOME": str(user.home / "online")}
    assert "count_per_element" in user.run(user.venv / "bin/python", "-c", code, **online)


def test_each_library_finds_all_its_symbols_in_the_package_or_the_system(user):
    report = user.run(user.venv / "bin/beamcell", "doctor")
    (libraries,) = (user.venv / "lib/beamcell").iterdir()
    assert report.count(str(libraries)) == len(list(libraries.glob("*.json"))) >= 4
    host = libraries / "beamcell-host"
    for path in [user.venv / "bin/beamcell", host, *libraries.glob("*.so")]:
        found = user.run(shutil.which("ldd"), "-r", path, LD_LIBRARY_PATH=str(libraries))
        assert "not found" not in found and "undefined symbol" not in found, found
        for line in subprocess.check_output(["readelf", "-d", path], text=True).splitlines():
            assert "[/" not in line and ":/" not in line, f"{path} has a fixed path"


def test_another_compiler_does_not_get_the_libraries(user):
    launcher = user.folder / "newer/rustc"
    launcher.parent.mkdir()
    launcher.write_text(
        f'#!/bin/sh\n"{user.rust}/bin/rustc" "$@" && if [ "$1" = -vV ]; then echo "new: yes"; fi\n'
    )
    launcher.chmod(0o755)
    path = f"{launcher.parent}:{user.env['PATH']}"
    report = user.run(user.venv / "bin/beamcell", "doctor", check=False, PATH=path)
    assert "MISSING  the pipeline library: not built for Rust" in report


def test_install_and_uninstall_leave_the_package_alone(user):
    beamcell, home = user.venv / "bin/beamcell", {"BEAMCELL_HOME": str(user.home / "chosen")}
    user.run(beamcell, "install", "--prefix", user.venv, **home)
    user.run(beamcell, "install", **home)
    spec = user.home / ".local/share/jupyter/kernels/beamcell/kernel.json"
    assert json.loads(spec.read_text())["argv"][0] == str(beamcell)
    assert "pip uninstall" in user.run(beamcell, "uninstall", **home)
    assert not spec.exists()
    user.run(beamcell, "doctor")


def test_the_wheel_says_what_it_is_and_names_no_folder_of_the_build(wheel):
    assert wheel.name.endswith(f"-py3-none-linux_{platform.machine()}.whl")
    with ZipFile(wheel) as archive:
        texts = {
            it: archive.read(it) for it in archive.namelist() if it.endswith((".json", ".txt"))
        }
    (licences,) = (text for name, text in texts.items() if name.endswith("beamcell/licences.txt"))
    assert b"polars" in licences and b"Apache License" in licences
    for folder in [REPOSITORY, os.path.expanduser("~"), "beamcell-wheel-"]:
        assert [name for name, text in texts.items() if os.fsencode(folder) in text] == []
