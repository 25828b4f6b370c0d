//! The engine benchmarks on Renoir, with the closures that the Beamcell cells use.
//!
//! `renoir-peer JOB THREADS TEXT_FILE` prints the seconds taken, the number of keys and the total.
//! A Nexmark query, such as `q5`, takes a number of events in place of the file.

mod nexmark;

use renoir::prelude::*;
use std::time::Instant;

// The allocator that Beamcell's cells have.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn summary<K>(rows: Vec<(K, u64)>) -> (usize, u64) {
    (rows.len(), rows.iter().map(|row| row.1).sum())
}

fn word_count(context: StreamContext, path: &str) -> Option<(usize, u64)> {
    let counts = context
        .stream_file(path)
        .flat_map(|line| {
            line.split_whitespace()
                .map(String::from)
                .collect::<Vec<_>>()
        })
        .group_by_count(|word| word.clone())
        .map(|(_, count)| count as u64)
        .collect_vec();
    context.execute_blocking();
    counts.get().map(summary)
}

fn keyed_sum(
    context: StreamContext,
    pair: impl Fn(u64) -> (u64, u64) + Send + Clone + 'static,
) -> Option<(usize, u64)> {
    let sums = context
        .stream_par_iter(0..30_000_000_u64)
        .map(pair)
        .group_by_sum(|pair| pair.0, |pair| pair.1)
        .collect_vec();
    context.execute_blocking();
    sums.get().map(summary)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, job, threads, path] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: renoir-peer JOB THREADS TEXT_FILE".into());
    };
    let started = Instant::now();
    let context = StreamContext::new(RuntimeConfig::local(threads.parse()?)?);
    let result = match job.as_str() {
        "words" => word_count(context, path),
        "many keys" => keyed_sum(context, |x| (x * 2_654_435_761 % 10_000_000, x)),
        "hot key" => keyed_sum(context, |x| (if x % 100 == 0 { x % 1009 } else { 7 }, x)),
        query => nexmark::run(context, query, path.parse()?),
    };
    let (keys, total) = result.ok_or("no result")?;
    println!("{} {keys} {total}", started.elapsed().as_secs_f64());
    Ok(())
}
