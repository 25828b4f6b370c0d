//! The `CombineFn`s that summarize many values in bounded space.

use crate::{CombineFn, Element, Key};
use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::marker::PhantomData;

/// A total order, in which what is unequal to itself, as NaN is, comes last.
pub(super) fn compare<T: PartialOrd>(a: &T, b: &T) -> Ordering {
    let is_odd = |x: &T| x.partial_cmp(x).is_none();
    a.partial_cmp(b)
        .unwrap_or_else(|| is_odd(a).cmp(&is_odd(b)))
}

/// A number that has a mean.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no mean",
    note = "first take a number out of it with `map` or `map_values`"
)]
pub trait Number: Element {
    /// The nearest `f64`.
    fn to_f64(self) -> f64;
}

macro_rules! numbers {
    ($($type:ty),*) => {$(
        impl Number for $type {
            fn to_f64(self) -> f64 {
                self as f64
            }
        }
    )*};
}

numbers!(
    i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, u128, usize, f32, f64
);
super::combiners::stateless!(Mean, Distinct);

impl<T: Number> CombineFn for Mean<T> {
    type Input = T;
    type Accumulator = (f64, u64);
    type Output = f64;

    fn create(&self) -> (f64, u64) {
        (0.0, 0)
    }

    fn add(&self, all: &mut (f64, u64), value: T) {
        self.merge(all, (value.to_f64(), 1));
    }

    fn merge(&self, all: &mut (f64, u64), (sum, count): (f64, u64)) {
        *all = (all.0 + sum, all.1 + count);
    }

    fn extract(&self, (sum, count): (f64, u64)) -> f64 {
        sum / count as f64
    }
}

pub(super) struct Top<T, F>(usize, F, PhantomData<fn(T)>);

impl<T, F: Fn(&T, &T) -> Ordering> Top<T, F> {
    pub fn new(n: usize, compare: F) -> Self {
        Top(n, compare, PhantomData)
    }

    /// Cutting back only when there are twice as many costs constant time for each element.
    fn trim(&self, best: &mut Vec<T>) {
        if best.len() > self.0.saturating_mul(2) {
            best.select_nth_unstable_by(self.0, |a, b| self.1(b, a));
            best.truncate(self.0);
        }
    }
}

impl<T: Element, F: Fn(&T, &T) -> Ordering + Send + Sync + 'static> CombineFn for Top<T, F> {
    type Input = T;
    type Accumulator = Vec<T>;
    type Output = Vec<T>;

    fn create(&self) -> Vec<T> {
        Vec::new()
    }

    fn add(&self, best: &mut Vec<T>, value: T) {
        best.push(value);
        self.trim(best);
    }

    fn merge(&self, best: &mut Vec<T>, other: Vec<T>) {
        best.extend(other);
        self.trim(best);
    }

    fn extract(&self, mut best: Vec<T>) -> Vec<T> {
        best.sort_by(|a, b| self.1(b, a));
        best.truncate(self.0);
        best
    }
}

/// Keeps the least hashes. How close together they lie says how many there are in all.
impl<T: Key> CombineFn for Distinct<T> {
    type Input = T;
    type Accumulator = BTreeSet<u64>;
    type Output = u64;

    fn create(&self) -> BTreeSet<u64> {
        BTreeSet::new()
    }

    fn add(&self, least: &mut BTreeSet<u64>, value: T) {
        keep_least(
            least,
            foldhash::quality::FixedState::default().hash_one(value),
        );
    }

    fn merge(&self, least: &mut BTreeSet<u64>, other: BTreeSet<u64>) {
        for hash in other {
            keep_least(least, hash);
        }
    }

    fn extract(&self, least: BTreeSet<u64>) -> u64 {
        count_distinct(&least)
    }
}

const HASHES: usize = 4096;

pub(crate) fn count_distinct(least: &BTreeSet<u64>) -> u64 {
    match least.last().filter(|_| least.len() > HASHES) {
        Some(&last) => (HASHES as f64 * (u64::MAX as f64 / last as f64)) as u64,
        None => least.len() as u64,
    }
}

/// Gives the greatest hash that is still worth offering.
pub(crate) fn keep_least(least: &mut BTreeSet<u64>, hash: u64) -> u64 {
    let is_low = least.len() <= HASHES || least.last().is_some_and(|&last| hash < last);
    if is_low && least.insert(hash) && least.len() > HASHES + 1 {
        least.pop_last();
    }
    let last = least.last().filter(|_| least.len() > HASHES);
    last.copied().unwrap_or(u64::MAX)
}

/// Each element at level `i` stands for `2^i`. A full level is sorted, and every other element moves up.
pub(super) struct Quantiles<T>(usize, PhantomData<fn(T)>);

/// The levels, and the exact least and greatest.
type Levels<T> = (Vec<Vec<T>>, Option<(T, T)>);
const LEVEL_LEN: usize = 1024;

impl<T: Element + PartialOrd> Quantiles<T> {
    pub fn new(count: usize) -> Self {
        Quantiles(count.max(2), PhantomData)
    }

    fn push(levels: &mut Vec<Vec<T>>, level: usize, value: T) {
        levels.resize_with(levels.len().max(level + 1), Vec::new);
        levels[level].push(value);
        if levels[level].len() == LEVEL_LEN {
            let mut full = std::mem::take(&mut levels[level]);
            full.sort_unstable_by(compare);
            for value in full.into_iter().skip(fastrand::usize(..2)).step_by(2) {
                Self::push(levels, level + 1, value);
            }
        }
    }

    fn widen(ends: &mut Option<(T, T)>, value: &T) {
        let (least, greatest) = ends.get_or_insert_with(|| (value.clone(), value.clone()));
        for (end, beyond) in [(least, Ordering::Less), (greatest, Ordering::Greater)] {
            if compare(value, end) == beyond {
                *end = value.clone();
            }
        }
    }
}

impl<T: Element + PartialOrd> CombineFn for Quantiles<T> {
    type Input = T;
    type Accumulator = Levels<T>;
    type Output = Vec<T>;

    fn create(&self) -> Levels<T> {
        (Vec::new(), None)
    }

    fn add(&self, (levels, ends): &mut Levels<T>, value: T) {
        Self::widen(ends, &value);
        Self::push(levels, 0, value);
    }

    fn merge(&self, (levels, ends): &mut Levels<T>, other: Levels<T>) {
        other
            .1
            .into_iter()
            .flat_map(<[T; 2]>::from)
            .for_each(|end| Self::widen(ends, &end));
        for (level, values) in other.0.into_iter().enumerate() {
            values
                .into_iter()
                .for_each(|value| Self::push(levels, level, value));
        }
    }

    fn extract(&self, (levels, ends): Levels<T>) -> Vec<T> {
        let Some((least, greatest)) = ends else {
            return Vec::new();
        };
        let weighted = levels
            .into_iter()
            .zip(0..)
            .flat_map(|(all, level)| all.into_iter().map(move |it| (it, 1 << level)));
        let mut ranked: Vec<(T, u128)> = weighted.collect();
        ranked.sort_by(|a, b| compare(&a.0, &b.0));
        let mut total = 0;
        for (_, rank) in &mut ranked {
            total += *rank;
            *rank = total;
        }
        let steps = self.0 as u128 - 1;
        let at = |step| {
            ranked[ranked.partition_point(|it| it.1 <= (total - 1) * step / steps)]
                .0
                .clone()
        };
        [least]
            .into_iter()
            .chain((1..steps).map(at))
            .chain([greatest])
            .collect()
    }
}
