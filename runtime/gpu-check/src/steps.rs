//! The transforms in pipelines: batches, chains, windows, streams, raw kernels and failures.

use crate::compare::{ensure, equal, fails_with, within};
use crate::{Check, Outcome, bench};
use beamcell::prelude::*;

pub const CHECKS: &[Check] = &[
    ("large", large),
    ("chain", chain),
    ("branches", branches),
    ("reduce", reduce),
    ("constants", constants),
    ("windows", windows),
    ("stream", stream),
    ("faults", faults),
    ("raw", raw),
    ("raw-errors", raw_errors),
    ("workloads", workloads),
    ("lost", lost),
];

#[gpu]
fn triple(x: u32) -> u32 {
    x * 3
}

#[gpu]
fn widen(x: u32) -> u64 {
    x as u64 + 1
}

#[gpu]
fn add(a: u64, b: u64) -> u64 {
    a + b
}

#[gpu]
fn spread(x: u32) -> [[u32; 32]; 32] {
    [[x; 32]; 32]
}

#[gpu]
fn corners(grid: [[u32; 32]; 32]) -> u32 {
    grid[0][0] + grid[31][31]
}

fn numbers(count: u32) -> PCollection<u32> {
    Pipeline::new().create(0..count)
}

fn notes<T>(collection: PCollection<T>) -> Outcome<String> {
    Ok(collection.metrics()?.notes().join("; "))
}

/// With so wide a type in the chain, a bundle is many batches.
fn large() -> Outcome {
    let doubled = numbers(60_000).gpu_map(spread).gpu_map(corners);
    equal(doubled.to_vec()?, (0..60_000).map(|x| 2 * x).collect())?;
    equal(
        numbers(0).gpu_map(spread).gpu_map(corners).to_vec()?,
        vec![],
    )
}

fn chain() -> Outcome {
    let sum = numbers(100_000)
        .gpu_map(triple)
        .gpu_map(widen)
        .gpu_reduce(add);
    equal(sum.to_vec()?, vec![(0..100_000).map(|x| 3 * x + 1).sum()])
}

/// A step whose output another needs too is not joined to the next.
fn branches() -> Outcome {
    let tripled = numbers(100).gpu_map(triple);
    let both = tripled.gpu_map(triple).flatten([tripled]).sum_globally();
    equal(both.to_vec()?, vec![12 * 4950])?;
    let (apart, together) = (notes(both)?, notes(tripled.gpu_map(triple))?);
    let are_right = apart.starts_with("ran on") && together.starts_with("2 steps ran together");
    ensure(are_right && !apart.contains("CPU"), || {
        format!("{apart}, and {together}")
    })
}

fn reduce() -> Outcome {
    for count in [0, 1, 2, 31, 32, 33, 1025, 70_001] {
        let sum = Pipeline::new().create(1..=count).gpu_reduce(add);
        equal(sum.to_vec()?, Vec::from_iter((1..=count).reduce(add)))?;
    }
    let too_large = Pipeline::new().create(vec![u64::MAX / 3; 10_000]);
    fails_with(too_large.gpu_reduce(add).to_vec(), &["overflow"])
}

#[gpu]
fn look_up(index: u32, table: &[(u8, f64)]) -> f64 {
    let (weight, value) = table[index as usize];
    f64::from(weight) * value + table.len() as f64
}

fn constants() -> Outcome {
    let table: Vec<(u8, f64)> = (0..5000)
        .map(|it| (it as u8, f64::from(it) / 8.0))
        .collect();
    let found = numbers(5000).gpu_map_with(&table, look_up);
    let expected: Vec<f64> = (0..5000).map(|it| look_up(it, &table)).collect();
    equal(found.to_vec()?, expected.clone())?;
    equal(found.to_vec()?, expected)?;
    let beyond = numbers(1).gpu_map_with(&[], look_up).to_vec();
    fails_with(beyond, &["the len is 0 but the index is 0"])
}

fn windows() -> Outcome {
    let timed = numbers(5000).with_timestamps(|&x| Timestamp::from_secs((x * 7 % 100).into()));
    let contexts = |all: PCollection<u64>| -> Outcome<Vec<String>> {
        let described = all.flat_map_into(|x, out| out.emit(format!("{x} {:?}", out.context())));
        let mut described = described.to_vec()?;
        described.sort();
        Ok(described)
    };
    let latest = Window::global().timestamp_combiner(TimestampCombiner::Latest);
    for window in [
        Window::global(),
        latest,
        Window::sliding("20s", "10s"),
        Window::sessions("2s"),
    ] {
        let input = timed.window_into(window);
        let (found, expected) = (input.gpu_map(widen), input.map(widen));
        equal(contexts(found)?, contexts(expected)?)?;
        equal(
            contexts(found.gpu_reduce(add))?,
            contexts(expected.reduce_globally(add))?,
        )?;
    }
    Ok(())
}

/// An element that waited for a fuller batch would come after the watermark, and be dropped.
fn stream() -> Outcome {
    let script = TestStream::new()
        .element(Timestamp::from_secs(1), 1)
        .element(Timestamp::from_secs(2), 2)
        .watermark(Timestamp::from_secs(10))
        .element(Timestamp::from_secs(11), 10);
    let events = Pipeline::new()
        .test_stream(script)
        .window_into(Window::fixed("10s"));
    equal(events.gpu_map(widen).gpu_reduce(add).to_vec()?, vec![5, 11])
}

/// The error has the element that the failing step of a chain was given.
fn faults() -> Outcome {
    let inputs = Pipeline::new().create((0..3000).chain([500_000_000]).chain(0..3000));
    let outcome = inputs
        .gpu_map(triple)
        .gpu_map(triple)
        .gpu_map(widen)
        .to_vec();
    fails_with(
        outcome,
        &[
            "multiply with overflow",
            "steps.rs",
            "on element 1500000000",
        ],
    )?;
    equal(numbers(2).gpu_map(triple).to_vec()?, vec![0, 3])
}

const SCALE: &str = r#"
extern "C" __global__ void scale(const In* in, Out* out, unsigned rows,
                                 const Constant* factors, size_t len) {
  unsigned thread = (blockIdx.y * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  for (unsigned row = thread; row < rows; row += gridDim.y * blockDim.y * blockDim.x)
    if (in[row] % 2 == 0) out[row] = in[row] * factors[in[row] % len];
}"#;

fn scale(launch: gpu::Launch) -> gpu::CudaFn<u32, u32> {
    // SAFETY: it writes numbers, to rows of the batch.
    let kernel = unsafe { gpu::CudaFn::new(SCALE, "scale") };
    kernel
        .constants(&[1_u32, 2, 3, 4, 5])
        .launch(move |_| launch)
}

fn raw() -> Outcome {
    let launch = gpu::Launch {
        grid: [1, 3, 1],
        block: [8, 4, 1],
        shared_bytes: 0,
    };
    let found = numbers(9000)
        .gpu_map(triple)
        .gpu_par_do(scale(launch))
        .gpu_map(widen);
    let scaled = |x: u32| (1 - x % 2) * x * (x % 5 + 1);
    equal(
        found.to_vec()?,
        (0..9000).map(triple).map(scaled).map(widen).collect(),
    )?;
    let after_a_fault = Pipeline::new().create([u32::MAX]).gpu_map(triple);
    fails_with(
        after_a_fault.gpu_par_do(scale(launch)).to_vec(),
        &["overflow"],
    )
}

fn run_raw(source: &str) -> beamcell::Result<Vec<u32>> {
    // SAFETY: none of these kernels writes anything.
    let kernel = unsafe { gpu::CudaFn::new(source, "entry") };
    numbers(1).gpu_par_do(kernel).to_vec()
}

fn raw_errors() -> Outcome {
    fails_with(run_raw("\nnot_cuda"), &["does not compile", "kernel.cu"])?;
    let misnamed = r#"extern "C" __global__ void other() {}"#;
    fails_with(run_raw(misnamed), &["it has no", "void entry"])?;
    let too_wide = numbers(1).gpu_par_do(scale(gpu::Launch::linear(1, 5000)));
    fails_with(too_wide.to_vec(), &["cuLaunchKernel", "INVALID_VALUE"])?;
    equal(numbers(2).gpu_map(triple).to_vec()?, vec![0, 3])
}

/// What the benchmarks run.
fn workloads() -> Outcome {
    let seeds = Pipeline::new().create(0..100);
    let found = seeds.gpu_map(bench::hits).gpu_reduce(bench::add_counts);
    equal(found.to_vec()?, vec![(0..100).map(bench::hits).sum()])?;
    let halves = Pipeline::new().create([3.0]).gpu_map(bench::halve);
    equal(halves.to_vec()?, vec![1.5])?;
    let options = Pipeline::new().create(bench::options(5000));
    let found = options
        .gpu_map(bench::price)
        .gpu_reduce(bench::add_prices)
        .to_vec()?[0];
    let expected = bench::options(5000).map(bench::price).sum();
    ensure(within(1e-12, found, expected), || {
        format!("{found} is not {expected}")
    })
}

/// A trap ends CUDA's use in the process, and later steps go on without it.
fn lost() -> Outcome {
    let trap = r#"extern "C" __global__ void entry() { __trap(); }"#;
    fails_with(run_raw(trap), &["CUDA failed"])?;
    let tripled = numbers(2).gpu_map(triple);
    fails_with(tripled.to_vec(), &["the GPU is required", "restarts"])?;
    ib::options().device(gpu::Device::Auto);
    equal(tripled.to_vec()?, vec![0, 3])?;
    let notes = notes(tripled)?;
    ensure(
        notes.starts_with("ran on the CPU, since an earlier"),
        || notes,
    )
}
