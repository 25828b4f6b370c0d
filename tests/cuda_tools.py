"""What the GPU tests run on: the check program, a fake GPU, and the real NVRTC."""

import json
import os
import shutil
import subprocess
from collections import defaultdict
from importlib import metadata
from pathlib import Path

import pytest

HERE = Path(__file__).parent


def missing(what):
    (pytest.fail if os.environ.get("BEAMCELL_REQUIRE_TOOLS") else pytest.skip)(
        f"{what} is not installed"
    )


def build_check_program():
    command = ["cargo", "build", "--locked", "--package=beamcell-gpu-check"]
    output = subprocess.check_output(
        [*command, "--message-format=json-render-diagnostics"], cwd=HERE.parent, text=True
    )
    (program,) = filter(None, (json.loads(it).get("executable") for it in output.splitlines()))
    return program


def real_nvrtc():
    try:
        files = metadata.files("nvidia-cuda-nvrtc-cu12")
    except metadata.PackageNotFoundError:
        missing("nvidia-cuda-nvrtc-cu12")
    return next(str(file.locate()) for file in files if file.name == "libnvrtc.so.12")


def build_fake_driver(folder):
    if not shutil.which("c++"):
        missing("A C++ compiler")
    header = f'-DDEVICE_HEADER="{HERE / "fake_cuda/device.h"}"'
    command = ["c++", "-std=c++17", "-shared", "-fPIC", header, HERE / "fake_cuda/cuda.cpp"]
    subprocess.run([*command, "-o", folder / "libcuda.so", "-ldl"], check=True)
    return folder / "libcuda.so"


class FakeGpu:
    """One use of the driver in fake_cuda, which runs the generated C on the host."""

    def __init__(self, driver, folder):
        folder.mkdir()
        self.folder = folder
        self.env = os.environ | {
            "LD_LIBRARY_PATH": str(driver.parent),
            "BEAMCELL_NVRTC": str(driver),
            "FAKE_CUDA_DIR": str(folder),
        }

    @property
    def log(self):
        """The sizes of the uploads, downloads and compiles so far."""
        sizes = defaultdict(list)
        for line in (self.folder / "log").read_text().splitlines():
            what, size = line.split()
            sizes[what].append(int(size))
        return sizes

    def compile_with_real_nvrtc(self, program):
        """Compiles every kernel that has run here."""
        sources = sorted(self.folder.glob("*.cu"))
        env = os.environ | {"BEAMCELL_NVRTC": real_nvrtc()}
        done = subprocess.run([program, "compile", *sources], env=env, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        assert done.stdout.count(b"bytes of PTX") == len(sources) > 0
