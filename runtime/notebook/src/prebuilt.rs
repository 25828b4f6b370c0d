//! Compiles the generic parts of common pipelines ahead of time.
//!
//! rustc lets a crate reuse another's copy of a generic function that is `#[inline(never)]`. A cell
//! over these types then compiles only its own closures.

use beamcell::{Element, Key, Number, PCollection, Pipeline, Summable};

fn element<T: Element>(p: Pipeline) -> PCollection<T> {
    let all: PCollection<T> = p.create([]);
    let _ = all.count_globally();
    all
}

fn sums<K: Key, V: Summable>(p: Pipeline) {
    let _ = (
        element::<V>(p).sum_globally(),
        element::<(K, V)>(p).sum_per_key(),
    );
}

fn key<K: Key>(p: Pipeline) {
    let _ = element::<K>(p).count_per_element();
    sums::<K, i32>(p);
    sums::<K, i64>(p);
    sums::<K, u64>(p);
    sums::<K, usize>(p);
    sums::<K, f64>(p);
}

fn summaries<K: Key, V: Number + PartialOrd>(p: Pipeline) {
    let pairs = element::<(K, V)>(p);
    let _ = (
        pairs.mean_per_key(),
        pairs.min_per_key(),
        pairs.max_per_key(),
        pairs.group_by_key(),
    );
}

/// Each grouping adds a third of a second to the first build, so these are for fewer types.
fn commonest_key<K: Key>(p: Pipeline) {
    summaries::<K, i64>(p);
    summaries::<K, u64>(p);
    summaries::<K, f64>(p);
    let _ = element::<(K, String)>(p).group_by_key();
}

#[used]
static INSTANCES: [fn(Pipeline); 9] = [
    commonest_key::<String>,
    commonest_key::<i64>,
    commonest_key::<u64>,
    key::<String>,
    key::<i32>,
    key::<i64>,
    key::<u64>,
    key::<usize>,
    key::<char>,
];
