"""Installing from a git URL, and a compiler that changes afterwards."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import browser
from conftest import REPOSITORY, WORD_COUNT
from conversation import Kernel


def test_the_kernel_builds_libraries_for_a_compiler_that_it_has_not_seen(tmp_path):
    launcher = tmp_path / "bin/rustc"
    launcher.parent.mkdir()
    real = shutil.which("rustc")
    launcher.write_text(
        f'#!/bin/sh\n"{real}" "$@" && if [ "$1" = -vV ]; then echo "new: yes"; fi\n'
    )
    launcher.chmod(0o755)
    env = os.environ | {"BEAMCELL_HOME": str(tmp_path / "home")}
    subprocess.run(["beamcell", "build", "core"], env=env, check=True)

    env["PATH"] = f"{launcher.parent}{os.pathsep}{env['PATH']}"
    with Kernel(tmp_path, env=env) as kernel:
        reply = kernel.run("Pipeline::new().create([1, 2]).sum_globally()")
        assert "Building the pipeline library" in str(reply.messages)
        assert reply.table.values == ["3"]
    assert len(os.listdir(tmp_path / "home/beamcell-cache/libraries")) == 2


# This comes last, since `cargo install` moves `beamcell` out of the target folder.
def test_an_install_from_git_works_without_the_checkout(tmp_path):
    clone, elsewhere = tmp_path / "clone", tmp_path / "elsewhere"
    elsewhere.mkdir()
    subprocess.run(["git", "clone", "--quiet", REPOSITORY, clone], check=True)
    # In a shared target folder, Cargo would take the checkout's build for the clone's.
    clean = ["cargo", "clean", "--release", "--package", "beamcell-kernel"]
    subprocess.run(clean, cwd=REPOSITORY, check=True)
    install = ["cargo", "install", "--locked", "--root", tmp_path, "--git", clone.as_uri()]
    subprocess.run([*install, "beamcell-kernel"], cwd=elsewhere, check=True)
    shutil.rmtree(clone)
    cargo_home = Path(os.environ.get("CARGO_HOME", Path.home() / ".cargo"))
    for copy in cargo_home.glob("git/db/clone-*"):
        if str(clone) in (copy / "FETCH_HEAD").read_text():
            shutil.rmtree(copy)
            shutil.rmtree(cargo_home / "git/checkouts" / copy.name)

    # As for a user who has Python, and no Jupyter.
    path = [it for it in os.get_exec_path() if not Path(it, "jupyter-lab").exists()]
    path.append(str(Path(sys.base_prefix, "bin")))
    env = os.environ | {"BEAMCELL_HOME": str(tmp_path / "home"), "PATH": os.pathsep.join(path)}
    del env["JUPYTER_PATH"]
    beamcell = tmp_path / "bin/beamcell"
    with (
        browser.serving([beamcell, "lab"], elsewhere, env, timeout=1800) as address,
        browser.opened(address) as notebook,
    ):
        browser.count_words(notebook)

    subprocess.run([beamcell, "install", "--prefix", tmp_path], cwd=elsewhere, env=env, check=True)
    (elsewhere / "a.txt").write_text("one two one")
    with Kernel(elsewhere, spec_dir=tmp_path / "share/jupyter/kernels") as kernel:
        for code in WORD_COUNT.values():
            kernel.run(code)
        assert str(tmp_path / "home") in kernel.run("std::env::current_exe()?").result
        assert kernel.run("collect!(counts)?").table.pairs == {"one": "2", "two": "1"}
