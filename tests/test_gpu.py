"""Marked functions in cells: on the CPU, and on a fake GPU that runs the generated C."""

import os
import shutil
import subprocess

import pytest
from conversation import Kernel
from cuda_tools import NO_GPU, FakeGpu, real_nvrtc
from recording import append, wait_for_output

FUNCTIONS = """
    const FACTOR: u32 = 3;
    #[gpu] fn scaled(x: u32) -> u32 { x * FACTOR }
    #[gpu] fn next(x: u32) -> u32 { scaled(x) + 1 }
    #[gpu] fn add(a: u32, b: u32) -> u32 { a + b }
    let p = Pipeline::new();
    let numbers = p.create(1..=3_u32);
"""


def start(folder, env):
    kernel = Kernel(folder, env=env)
    kernel.run(f'ib::options().cache_root("{folder}");')
    kernel.run(FUNCTIONS)
    return kernel


@pytest.fixture
def gpu(tmp_path):
    return FakeGpu(tmp_path / "gpu")


@pytest.fixture
def kernel(tmp_path, gpu):
    with start(tmp_path, gpu.env) as started:
        yield started


@pytest.fixture
def without_gpu(tmp_path):
    with start(tmp_path, NO_GPU) as started:
        yield started


def test_without_a_gpu_the_cpu_runs_and_says_so_unless_one_is_required(without_gpu):
    kernel = without_gpu
    table = kernel.run("let sum = numbers.gpu_map(next).gpu_reduce(add); sum").table
    assert table.values == ["21"]
    assert "ran on the CPU" in table.caption
    (graph,) = kernel.run("p.show_graph();").displays
    assert graph["text/plain"].count("ran on the CPU") == 2
    assert "ran on the CPU" in str([it for kind, it in graph.items() if kind != "text/plain"])

    kernel.run("ib::options().device(gpu::Device::Gpu);")
    assert "the GPU is required, but" in kernel.fail("numbers.gpu_map(scaled)")
    assert kernel.run("numbers.map(scaled)").table.values == ["3", "6", "9"]
    kernel.run("ib::options().device(gpu::Device::Auto);")
    raw = 'numbers.gpu_par_do(unsafe { gpu::CudaFn::<u32, u32>::new("", "entry") })'
    assert "give it a version for that with `on_cpu`" in kernel.fail(raw)


def test_steps_of_different_cells_keep_their_data_on_the_device(kernel, gpu):
    kernel.run("""
        #[gpu]
        #[derive(Clone, Copy, Serialize, Deserialize)]
        struct Row { small: u8, large: f64 }""")
    kernel.run("#[gpu] fn row(x: u32) -> Row { Row { small: x as u8, large: next(x) as f64 } }")
    kernel.run("let rows = numbers.gpu_map(row);")
    kernel.run("#[gpu] fn weigh(it: Row, by: &[f64]) -> f64 { it.large * by[it.small as usize] }")
    table = kernel.run("rows.gpu_map_with(&[0.0, 1.0, 0.5, -1.0], weigh)").table
    assert table.values == ["4.0", "3.5", "-10.0"]
    assert "2 steps ran together on Fake GPU" in table.caption
    assert sum(gpu.log["upload"]) == 3 * 4
    assert kernel.run("rows").table.rows == [["1", "4.0"], ["2", "7.0"], ["3", "10.0"]]
    assert len(gpu.log["compile"]) == 2

    kernel.run("ib::options().device(gpu::Device::Cpu);")
    assert "ran on the CPU" in kernel.run("numbers.gpu_map(next)").table.caption


def test_an_edit_reaches_the_device_or_marks_the_result_stale(kernel):
    kernel.run("#[gpu] fn inner(x: u32) -> u32 { x + 10 }", "inner")
    kernel.run("#[gpu] fn outer(x: u32) -> u32 { inner(x) * 2 }")
    assert kernel.run("let out = numbers.gpu_map(outer); out").table.values == ["22", "24", "26"]
    kernel.run("#[gpu] fn inner(x: u32) -> u32 { x + 20 }", "inner")
    assert "`inner`" in kernel.run("out").table.stale
    kernel.run("%refresh")
    table = kernel.run("out").table
    assert (table.values, table.stale) == (["42", "44", "46"], None)
    assert "Fake GPU" in table.caption

    # The translation of the marked version is still in the process, under the same type.
    kernel.run("fn outer(x: u32) -> u32 { x }")
    assert "write `#[gpu]` above its definition" in kernel.fail("numbers.gpu_map(outer)")
    assert "name a `#[gpu]` function" in kernel.fail("numbers.gpu_map(|x| x)")


def test_a_crash_leaves_gpu_steps_working(kernel):
    kernel.run("let out = numbers.gpu_map(next);")
    kernel.fail("std::process::abort();")
    table = kernel.run("out").table
    assert table.values == ["4", "7", "10"]
    assert "Fake GPU" in table.caption


# A line of a marked function, where in it the error starts, and what the error says.
REFUSED = [
    ('let text = "a";', '"a"', "cannot have text"),
    ("let all = vec![x];", "vec![x]", "as an operand"),
    ('println!("{x}");', 'println!("{x}")', "cannot have this macro"),
    ("let f = |y: u32| y;", "|y: u32| y", "cannot have a closure"),
    ("let root = x.isqrt();", "isqrt", "a call to the method `isqrt`"),
    ("let wide = x as u128;", "x as u128", "a GPU cannot hold `u128`"),
    ("#[cfg(false)] { return 0; }", "[cfg(false)]", "cannot have `#[cfg]`"),
    ("match x + lower { lower => return 0, _ => {} }", "lower =>", "cannot shadow constants"),
    ("let y = plain(x);", "plain", "`plain` is not marked `#[gpu]`"),
    ("let y = bad(x);", "bad", "recursion; write a loop"),
]


def test_what_a_gpu_cannot_do_is_an_error_at_its_place_in_the_cell(without_gpu):
    kernel = without_gpu
    kernel.run("fn plain(x: u32) -> u32 { x } const lower: u32 = 1;")
    for line, part, message in REFUSED:
        error = kernel.fail(f"#[gpu]\nfn bad(x: u32) -> u32 {{\n{line}\nx\n}}")
        marker = " " * line.index(part) + "^"
        assert message in error and f"3 | {line}\n  | {marker}" in error, error
        assert error.count("--> ") == 1 and "__hole" not in error, error
    error = kernel.fail("#[gpu]\nfn bad(x: u32) -> u32 {\nlet y: f32 = x;\nx\n}")
    assert error.count("error[") == 1, error
    cycle = "#[gpu] fn a(x: u32) -> u32 { b(x) } #[gpu] fn b(x: u32) -> u32 { a(x) }"
    assert "cannot call one another in a cycle" in kernel.fail(cycle)
    assert kernel.run("next(1)").result == "4"


def test_overflow_is_the_same_error_on_both_devices(kernel):
    kernel.run('let large = p.create([1, u32::MAX]).gpu_map(next).named("first").gpu_map(next);')
    for device in ["Gpu", "Cpu"]:
        kernel.run(f"ib::options().device(gpu::Device::{device});")
        error = kernel.fail("large")
        assert "attempt to multiply with overflow\n  at cell [2], line 3" in error
        assert "in step `first`" in error
        assert "on element 4294967295" in error


def test_a_cuda_failure_fails_its_cell_and_the_notebook_goes_on(kernel):
    def raw(source):
        step = f'unsafe {{ gpu::CudaFn::<u32, u32>::new(r#"{source}"#, "entry") }}'
        return kernel.fail(f"numbers.gpu_par_do({step})")

    assert "kernel.cu:2" in raw("\nnot_cuda")
    assert "Fake GPU" in kernel.run("numbers.gpu_map(next)").table.caption
    assert "CUDA failed" in raw('extern "C" __global__ void entry() { __trap(); }')
    table = kernel.run("numbers.gpu_map(scaled)").table
    assert table.values == ["3", "6", "9"]
    assert "ran on the CPU, since an earlier CUDA failure" in table.caption


def test_timestamps_and_windows_pass_through(kernel):
    kernel.run("""
        let timed = p.create(0..500_u32).with_timestamps(|&x| Timestamp::from_secs(x.into()));
        let windowed = timed.window_into(Window::sliding("200s", "100s"));""")
    show = "show!({}, {}, n = 1000, include_window_info = true);"
    found, expected = kernel.run(show.format("windowed.gpu_map(next)", "windowed.map(next)")).tables
    assert found.rows == expected.rows and len(found.rows) == 1000
    sums = "windowed.gpu_map(next).gpu_reduce(add)", "windowed.map(next).sum_globally()"
    found, expected = kernel.run(show.format(*sums)).tables
    assert sorted(found.rows) == sorted(expected.rows) and len(found.rows) == 6
    assert "Fake GPU" in found.caption


def test_a_stream_does_not_wait_for_a_full_batch(kernel):
    log = kernel.folder / "app.log"
    append(log, "1111")
    kernel.run("""
        let lines = p.tail_text("app.log");
        let live = lines.map(|line| line.parse::<u32>().unwrap()).gpu_map(next);""")
    # Each line is written only once the one before it has come out.
    request = kernel.send("show!(live, n = 3);")
    for seen, line in [(">3334<", "2222"), (">6667<", "3333")]:
        wait_for_output(kernel, request, seen)
        append(log, line)
    table = kernel.wait(request).table
    assert table.values == ["3334", "6667", "10000"]
    assert "ran on Fake GPU" in table.caption


def test_doctor_reports_the_driver_and_nvrtc(gpu):
    def doctor(env):
        # Without the rest of the path, it does not start JupyterLab to see that it works.
        command, env = [shutil.which("beamcell"), "doctor"], env | {"PATH": "/usr/bin"}
        return subprocess.run(command, env=env, capture_output=True, text=True).stdout

    assert "ok       GPU driver: Fake GPU, CUDA 12.4" in doctor(gpu.env)
    report = doctor(NO_GPU | {"BEAMCELL_NVRTC": real_nvrtc()})
    assert "optional GPU driver: " in report and "so GPU steps run on the CPU" in report
    assert "ok       NVRTC: 12." in report
    assert "which is not NVRTC" in doctor(NO_GPU | {"BEAMCELL_NVRTC": os.devnull})
