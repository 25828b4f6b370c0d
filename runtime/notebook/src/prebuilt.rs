//! Compiles the generic parts of common pipelines ahead of time.
//!
//! rustc lets a crate reuse another's copy of a generic function that is `#[inline(never)]`. A cell
//! over these types then compiles only its own closures.

use beamcell::{Element, Key, PCollection, Pipeline, Summable};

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

#[used]
static INSTANCES: [fn(Pipeline); 6] = [
    key::<String>,
    key::<i32>,
    key::<i64>,
    key::<u64>,
    key::<usize>,
    key::<char>,
];
