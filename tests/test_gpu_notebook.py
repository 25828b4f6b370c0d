"""The example on GPUs. The fake one runs its kernels, and the real NVRTC then compiles them."""

import math

import pytest
from conversation import Kernel
from cuda_tools import NO_GPU, FakeGpu
from examples import run_example


def captions(folder, env):
    with Kernel(folder, env=env) as kernel:
        replies = run_example(kernel, "use_gpus.ipynb")
    one_core, all_cores, device = replies[1:4]
    assert [one_core.result] == all_cores.table.values == device.table.values
    assert float(one_core.result) == pytest.approx(math.pi, abs=5e-4)
    return "\n".join(table.caption for reply in replies for table in reply.tables)


def test_it_runs_on_the_cpu_and_says_so(tmp_path):
    assert captions(tmp_path, NO_GPU).count("ran on the CPU") == 4


@pytest.mark.xdist_group("gpu-check")
def test_its_kernels_give_the_same_tables_and_compile_with_nvrtc(tmp_path):
    gpu = FakeGpu(tmp_path / "gpu")
    assert captions(tmp_path, gpu.env).count("2 steps ran together on Fake GPU") == 4
    gpu.compile_with_real_nvrtc()
