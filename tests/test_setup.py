"""`install`, `doctor` and `uninstall`, in a home of their own that has the libraries already."""

import json
import os
import shutil
import subprocess

import pytest
from conftest import libraries, skip_if_missing
from conversation import Kernel


@pytest.fixture
def env(tmp_path):
    home = tmp_path / "home"
    shutil.copytree(libraries(), home / "beamcell-cache/libraries" / libraries().name)
    return os.environ | {"BEAMCELL_HOME": str(home), "JUPYTER_DATA_DIR": str(tmp_path / "data")}


def beamcell(env, *arguments):
    return subprocess.run(["beamcell", *arguments], env=env, capture_output=True, text=True)


def test_uninstall_removes_what_install_made_and_no_more(tmp_path, env):
    (tmp_path / "home/mine.txt").write_text("mine")
    assert "run `beamcell install`" in beamcell(env, "doctor").stdout
    assert beamcell(env, "doctor").returncode == 1
    assert beamcell(env, "install").returncode == 0
    assert beamcell(env, "install", "--prefix", tmp_path / "prefix").returncode == 0
    assert beamcell(env, "doctor").returncode == 0
    user, prefixed = tmp_path / "data/kernels/beamcell", tmp_path / "prefix/share/jupyter/kernels"
    assert json.loads((user / "kernel.json").read_text())["display_name"] == "Beamcell (Rust)"
    (user / "mine.txt").write_text("mine")

    with Kernel(tmp_path, env=env) as kernel:
        kernel.run("1")
        assert "still running" in beamcell(env, "uninstall").stderr
    assert beamcell(env, "uninstall").returncode == 0
    assert os.listdir(tmp_path / "home") == os.listdir(user) == ["mine.txt"]
    assert os.listdir(prefixed) == []


def test_the_extension_takes_node_unless_a_package_brings_it(tmp_path, env):
    skip_if_missing(None if shutil.which("npm") else "Node is not installed")
    tools, bundle = tmp_path / "tools", "share/jupyter/labextensions/beamcell-inspector"
    tools.mkdir()
    for name in ["beamcell", "cargo", "cc", "rustc", "rustup"]:
        if path := shutil.which(name):
            (tools / name).symlink_to(path)
    bare = env | {"PATH": str(tools)}
    without = beamcell(bare, "install", "--prefix", tmp_path / "plain")
    assert without.returncode == 0
    assert "extension (the inspector and interactive tables) is not installed" in without.stderr
    assert "takes Node" in without.stderr and "takes Node" in beamcell(bare, "doctor").stdout
    assert os.listdir(tmp_path / "plain/share/jupyter") == ["kernels"]

    package = tmp_path / "package"
    assert "Building the JupyterLab" in beamcell(env, "install", "--prefix", package).stderr
    (package / "bin").mkdir()
    shutil.copy(shutil.which("beamcell"), package / "bin")
    shutil.rmtree(tmp_path / "home/beamcell-cache/extension")
    command = [package / "bin/beamcell", "install", "--prefix", tmp_path / "plain"]
    subprocess.run(command, env=bare, check=True)
    manifest = json.loads((tmp_path / "plain" / bundle / "package.json").read_text())
    assert (tmp_path / "plain" / bundle / manifest["jupyterlab"]["_build"]["load"]).exists()
    assert beamcell(env, "uninstall").returncode == 0
    assert not (tmp_path / "plain" / bundle).exists()


def test_a_missing_compiler_says_where_to_get_one(tmp_path, env):
    bare = env | {"HOME": str(tmp_path), "PATH": os.path.dirname(shutil.which("beamcell"))}
    assert "rustup.rs" in beamcell(bare, "doctor").stdout
    with Kernel(tmp_path, env=bare) as kernel:
        assert "rustup.rs" in kernel.fail("1")


def test_a_reader_that_has_gone_changes_nothing(tmp_path, env):
    reader, writer = os.pipe()
    os.close(reader)
    for command, status in [("doctor", 1), ("uninstall", 0)]:
        ran = subprocess.run(["beamcell", command], env=env, stdout=writer, stderr=writer)
        assert ran.returncode == status
    os.close(writer)
    assert os.listdir(tmp_path / "home") == []
