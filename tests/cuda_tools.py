"""What the GPU tests run on: the check program, a fake GPU, and the real NVRTC."""

import json
import os
import shutil
import subprocess
import tempfile
from collections import defaultdict
from functools import cache
from importlib import metadata
from pathlib import Path

from conftest import REPOSITORY, skip_if_missing

FAKE = REPOSITORY / "tests/fake_cuda"
# Hides any real GPU.
NO_GPU = os.environ | {"CUDA_VISIBLE_DEVICES": ""}


@cache
def check_program(*options):
    command = ["cargo", "build", "--locked", "--package=beamcell-gpu-check", *options]
    output = subprocess.check_output(
        [*command, "--message-format=json-render-diagnostics"], cwd=REPOSITORY, text=True
    )
    (program,) = filter(None, (json.loads(it).get("executable") for it in output.splitlines()))
    return program


def real_nvrtc():
    found = list(metadata.distributions(name="nvidia-cuda-nvrtc-cu12"))
    skip_if_missing(not found and "nvidia-cuda-nvrtc-cu12 is not installed")
    return next(str(it.locate()) for it in found[0].files if it.name == "libnvrtc.so.12")


@cache
def driver_folder():
    """Has the fake `libcuda.so`, and NVRTC off the loader's path, until the process ends."""
    skip_if_missing(not shutil.which("c++") and "there is no C++ compiler")
    folder = tempfile.TemporaryDirectory()
    header = f'-DDEVICE_HEADER="{FAKE / "device.h"}"'
    command = ["c++", "-std=c++17", "-shared", "-fPIC", header, FAKE / "cuda.cpp"]
    subprocess.run([*command, "-o", Path(folder.name, "libcuda.so"), "-ldl"], check=True)
    nvrtc, builtins = Path(folder.name, "nvrtc"), "libnvrtc-builtins.so.12.0"
    nvrtc.mkdir()
    (nvrtc / "libnvrtc.so.12").symlink_to("../libcuda.so")
    command = ["c++", "-shared", f"-Wl,-soname,{builtins}", "-xc++", os.devnull]
    subprocess.run([*command, "-o", nvrtc / builtins], check=True)
    return folder


class FakeGpu:
    """One use of the driver in fake_cuda, which runs the generated C on the host."""

    def __init__(self, folder):
        folder.mkdir()
        self.folder = folder
        driver = Path(driver_folder().name)
        self.env = os.environ | {
            "LD_LIBRARY_PATH": str(driver),
            "BEAMCELL_NVRTC": str(driver / "nvrtc/libnvrtc.so.12"),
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

    def compile_with_real_nvrtc(self):
        """Compiles every kernel that has run here."""
        sources = sorted(self.folder.glob("*.cu"))
        env = os.environ | {"BEAMCELL_NVRTC": real_nvrtc()}
        command = [check_program(), "compile", *sources]
        done = subprocess.run(command, env=env, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        assert done.stdout.count(b"bytes of PTX") == len(sources) > 0
