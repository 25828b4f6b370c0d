"""The check program as it is handed to a machine with a GPU, and the numba-cuda script."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import REPOSITORY
from cuda_tools import FakeGpu, check_program


@pytest.fixture
def program(tmp_path):
    return Path(shutil.copy(check_program("--release"), tmp_path))


def test_it_is_small_and_passes_its_checks_with_only_the_systems_libraries(program, tmp_path):
    assert program.stat().st_size < 40e6
    needed = re.findall(r"(\w+)\.so\S* =>", subprocess.check_output(["ldd", program], text=True))
    assert "libc" in needed
    assert set(needed) <= {"libc", "libm", "libgcc_s", "libdl", "libpthread", "librt"}
    env = FakeGpu(tmp_path / "gpu").env | {"PATH": "/usr/bin:/bin"}
    names = subprocess.check_output([program, "list"], env={}, text=True).split()
    report = subprocess.check_output([program, "check"], env=env, cwd=tmp_path, text=True)
    assert re.findall(r"^ok +(\S+)$", report, re.M) == names != []


def test_the_numba_cuda_script_gets_the_same_results_in_numbas_simulator(program, tmp_path):
    gpu, divisor = FakeGpu(tmp_path / "gpu"), 1 << 20
    script = shutil.copy(REPOSITORY / "benches/beside_numba_cuda.py", tmp_path)
    env = gpu.env | {"NUMBA_ENABLE_CUDASIM": "1"}
    report = subprocess.check_output([sys.executable, script, program, str(divisor)], env=env)
    assert re.findall(rb"^\| (\w+) \| [\d.]+ s", report, re.M) == [b"pi", b"options", b"map"]
    # Each of the six runs sends its input again, so no timing is of a cached result.
    each_run = ((1 << 20) * 8 + (1 << 24) * 24 + (1 << 28) * 4) // divisor
    assert sum(size for size in gpu.log["upload"] if size < 64 << 20) == 6 * each_run
