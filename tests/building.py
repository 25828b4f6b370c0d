"""Builds exported projects."""

import os
import shutil
import subprocess

from conftest import REPOSITORY, libraries

HEAVY = ["connectors", "files", "frames", "sql"]


def cargo(project, arguments, **variables):
    subprocess.run(["cargo", *arguments], cwd=project, env=os.environ | variables, check=True)


def build_beside_kernel(project, runners=False, unoptimized=()):
    """Gives the command of a program whose project has all the HEAVY crates.

    Cargo uses the polars and DataFusion that it built for the kernel, given their target folder,
    their flags, and their packages beside the project's.
    """
    name = project.name
    shutil.copy(REPOSITORY / "Cargo.lock", project)
    sysroot = subprocess.check_output(["rustc", "--print=sysroot"], cwd="/", text=True).strip()
    toolchain = libraries().name.rsplit("-", 1)[0]
    target = libraries().parent.parent / "builds" / toolchain / "target"
    packages = [f"--package=beamcell-{it}" for it in HEAVY] + [f"--package={name}"]
    # The runners change the features of a crate that DataFusion depends on.
    features = [] if runners else ["--no-default-features"]
    settings = ['"*".opt-level=2', *(f"{it}.opt-level=0" for it in unoptimized)]
    flags = [*packages, *features, *(f"--config=profile.release.package.{it}" for it in settings)]
    cargo(
        project,
        ["build", "--release", f"--bin={name}", *flags],
        # A build script that polars depends on runs again if this differs from the kernel's.
        RUSTC=f"{sysroot}/bin/rustc",
        CARGO_TARGET_DIR=str(target),
        CARGO_ENCODED_RUSTFLAGS="-Cprefer-dynamic",
    )
    return ["env", f"LD_LIBRARY_PATH={libraries()}", target / "release" / name]
