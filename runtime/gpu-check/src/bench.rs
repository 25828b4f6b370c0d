//! The benchmarks. `benches/beside_numba_cuda.py` does the same work, and reads these lines.

use crate::Outcome;
use beamcell::Element;
use beamcell::prelude::*;
use beamcell_gpu::Gpu;
use std::time::Instant;

pub const SEEDS: u32 = 1 << 20;
const SAMPLES_EACH: u32 = 1 << 14;
const FLOATS: u32 = 1 << 28;
const OPTIONS: u32 = 1 << 24;

#[gpu]
pub fn hits(seed: u64) -> u64 {
    let mut rng = gpu::Rng::new(seed);
    let mut hits = 0;
    for _ in 0..SAMPLES_EACH {
        let (x, y) = (rng.f32(), rng.f32());
        hits += u32::from(x * x + y * y <= 1.0);
    }
    u64::from(hits)
}

#[gpu]
pub fn add_counts(a: u64, b: u64) -> u64 {
    a + b
}

#[gpu]
pub fn halve(x: f32) -> f32 {
    x * 0.5
}

/// The normal distribution function, to seven places, by Zelen and Severo's polynomial.
#[gpu]
fn below(x: f64) -> f64 {
    let t = 1.0 / (1.0 + 0.2316419 * x.abs());
    let sum = 1.781477937 + t * (-1.821255978 + t * 1.330274429);
    let sum = t * (0.319381530 + t * (-0.356563782 + t * sum));
    let tail = 0.3989422804014327 * (-0.5 * x * x).exp() * sum;
    if x > 0.0 { 1.0 - tail } else { tail }
}

/// A European call, by the Black-Scholes formula.
#[gpu]
pub fn price((spot, strike, years): (f64, f64, f64)) -> f64 {
    let (rate, deviation) = (0.02, 0.3 * years.sqrt());
    let d = ((spot / strike).ln() + rate * years) / deviation + 0.5 * deviation;
    spot * below(d) - strike * (-rate * years).exp() * below(d - deviation)
}

#[gpu]
pub fn add_prices(a: f64, b: f64) -> f64 {
    a + b
}

pub fn options(count: u32) -> impl Iterator<Item = (f64, f64, f64)> {
    let step = |index: u32, period: u32| f64::from(index % period);
    (0..count).map(move |i| {
        (
            80.0 + step(i, 41),
            70.0 + step(i, 61),
            0.25 + step(i, 11) / 4.0,
        )
    })
}

/// The median of five runs, after one that compiles the kernels, and the result.
fn time<T: Element>(build: impl Fn() -> PCollection<T>) -> Outcome<(f64, T)> {
    let (result, mut seconds) = (build().to_vec()?.remove(0), Vec::new());
    for _ in 0..5 {
        let started = Instant::now();
        build().to_vec()?;
        seconds.push(started.elapsed().as_secs_f64());
    }
    seconds.sort_by(f64::total_cmp);
    Ok((seconds[2], result))
}

pub fn run(gpu: &Gpu, divisor: u32) -> Outcome {
    let (p, seeds) = (Pipeline::new(), u64::from(SEEDS / divisor));
    let (seconds, total) = time(|| p.create(0..seeds).gpu_map(hits).gpu_reduce(add_counts))?;
    let pi = 4.0 * total as f64 / seeds as f64 / f64::from(SAMPLES_EACH);
    println!("pi: {seconds:.6} s, result {pi}");

    let all = p.create(options(OPTIONS / divisor));
    let (seconds, total) = time(|| all.gpu_map(price).gpu_reduce(add_prices))?;
    println!("options: {seconds:.6} s, result {total}");

    let floats = p.create(vec![1.0; (FLOATS / divisor) as usize]);
    let (seconds, count) = time(|| floats.gpu_map(halve).count_globally())?;
    println!("map: {seconds:.6} s, result {count}");
    let (speed, bus) = ((4 * count) as f64 / seconds, gpu.upload_bandwidth()?);
    let (share, speed, bus) = (100.0 * speed / bus, speed / 1e9, bus / 1e9);
    println!(
        "The map took in {speed:.1} GB/s: {share:.0}% of the bus's {bus:.1} GB/s. The target is 70%."
    );
    Ok(())
}
