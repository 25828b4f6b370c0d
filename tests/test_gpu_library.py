"""The GPU library without the kernel: the check program on a fake GPU, and the real NVRTC."""

import os
import subprocess
from pathlib import Path

import pytest
from cuda_tools import FakeGpu, check_program, real_nvrtc

pytestmark = pytest.mark.xdist_group("gpu-check")


@pytest.fixture
def program():
    return check_program()


@pytest.fixture
def gpu(tmp_path):
    return FakeGpu(tmp_path / "gpu")


def run(program, env, *arguments):
    return subprocess.run(
        [program, *arguments], env=env, capture_output=True, text=True, timeout=600
    )


def check(program, env, *names):
    done = run(program, env, "check", *names)
    assert done.returncode == 0, done.stdout + done.stderr
    return [line.split()[1] for line in done.stdout.splitlines() if line.startswith("ok")]


def test_generated_c_equals_rust_and_compiles_with_nvrtc(program, gpu):
    assert check(program, gpu.env) == run(program, gpu.env, "list").stdout.split() != []
    gpu.compile_with_real_nvrtc()


def test_a_chain_sends_its_input_once_and_gets_back_only_sums(program, gpu):
    check(program, gpu.env, "chain")
    assert sum(gpu.log["upload"]) == 100_000 * 4
    assert set(gpu.log["download"]) == {8}
    assert len(gpu.log["upload"]) <= 3 * os.cpu_count()
    assert not gpu.log["unpinned-upload"]


def test_constants_go_up_once_and_equal_kernels_compile_once(program, gpu):
    check(program, gpu.env, "constants")
    assert gpu.log["unpinned-upload"] == [5000 * 16]
    assert len(gpu.log["compile"]) == 1


@pytest.mark.parametrize("memory", [300_000, 6_000])
def test_batches_shrink_to_the_memory_that_there_is(program, gpu, memory):
    check(program, gpu.env | {"FAKE_CUDA_MEMORY": str(memory)}, "large")
    assert max(gpu.log["upload"]) // 4 <= memory // 4096


def test_no_room_for_one_row_is_an_error(program, gpu):
    done = run(program, gpu.env | {"FAKE_CUDA_MEMORY": "3000"}, "check", "large", "faults")
    assert "FAILED large: the GPU is out of memory" in done.stdout
    assert "ok     faults" in done.stdout


def test_nvrtc_is_found_in_the_python_environment_on_the_path(program):
    (environment,) = [it.parent for it in Path(real_nvrtc()).parents[4:] if it.name == "lib"][:1]
    assert "NVRTC 1" in run(program, {"PATH": str(environment / "bin")}, "compile").stdout


def test_a_wrong_nvrtc_is_named(program, gpu):
    done = run(program, gpu.env | {"BEAMCELL_NVRTC": __file__}, "check")
    assert f"BEAMCELL_NVRTC is {__file__}, which is not NVRTC" in done.stderr
