//! Aggregations. All but `group_by_key` hold one accumulator for a key, however many values it has.
//!
//! Those without a closure are never inlined, so that cells reuse prebuilt copies.

use super::combiners::{Count, Gather, Reduce, Sum};
use super::tables::{Combining, Global, Pair, Split, Whole};
use crate::batch::elements_of;
use crate::graph::{self, Composite, NodeId, Transform};
use crate::{Element, Key, PCollection, Summable};
use std::sync::Arc;

/// An aggregation that can be computed in parts. The result must not depend on the order of inputs
/// or on how they are divided.
///
/// ```
/// # use beamcell::prelude::*;
/// struct Mean;
///
/// impl CombineFn for Mean {
///     type Input = f64;
///     type Accumulator = (f64, u64);
///     type Output = f64;
///
///     fn create(&self) -> (f64, u64) { (0.0, 0) }
///     fn add(&self, sum: &mut (f64, u64), x: f64) { self.merge(sum, (x, 1)) }
///     fn merge(&self, sum: &mut (f64, u64), more: (f64, u64)) { sum.0 += more.0; sum.1 += more.1 }
///     fn extract(&self, sum: (f64, u64)) -> f64 { sum.0 / sum.1 as f64 }
/// }
///
/// assert_eq!(Pipeline::new().create([1.0, 2.0]).combine_globally(Mean).to_vec()?, [1.5]);
/// # Ok::<(), beamcell::Error>(())
/// ```
pub trait CombineFn: Send + Sync + 'static {
    /// What is aggregated.
    type Input: 'static;
    /// What is kept of the inputs so far.
    type Accumulator: Element;
    /// The result.
    type Output: Element;
    /// Whether an accumulator grows with its input, so that it has to be counted against the budget.
    const GROWS: bool = false;

    /// The accumulator of no inputs.
    fn create(&self) -> Self::Accumulator;
    /// Adds one input.
    fn add(&self, accumulator: &mut Self::Accumulator, input: Self::Input);
    /// Adds all that another accumulator has.
    fn merge(&self, accumulator: &mut Self::Accumulator, other: Self::Accumulator);
    /// The result for the inputs so far.
    fn extract(&self, accumulator: Self::Accumulator) -> Self::Output;

    /// Whether the accumulator gives an output. That of no inputs may not, as for a maximum.
    fn has_result(&self, _accumulator: &Self::Accumulator) -> bool {
        true
    }
}

impl<T> PCollection<T> {
    #[track_caller]
    pub(super) fn combine<S, C>(self, label: &str, combine: C) -> PCollection<S::Output<C::Output>>
    where
        S: Split<Element = T>,
        C: CombineFn<Input = S::Value>,
    {
        let transform = Transform::Combine(Arc::new(Combining::<S, C>::new(combine)));
        let element = elements_of::<S::Output<C::Output>>();
        PCollection::new(graph::add(label, &[self.node], element, transform))
    }

    /// One element for each window: the [`CombineFn`]'s result. A bounded collection in the global
    /// window has one even if it is empty.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// struct Any;
    ///
    /// impl CombineFn for Any {
    ///     type Input = bool;
    ///     type Accumulator = bool;
    ///     type Output = bool;
    ///
    ///     fn create(&self) -> bool { false }
    ///     fn add(&self, any: &mut bool, one: bool) { *any |= one }
    ///     fn merge(&self, any: &mut bool, other: bool) { *any |= other }
    ///     fn extract(&self, any: bool) -> bool { any }
    /// }
    ///
    /// assert_eq!(Pipeline::new().create([false, true]).combine_globally(Any).to_vec()?, [true]);
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    #[track_caller]
    pub fn combine_globally<C>(self, combine: C) -> PCollection<C::Output>
    where
        T: 'static,
        C: CombineFn<Input = T>,
    {
        self.combine::<Global<T>, _>("combine_globally", combine)
    }

    /// One element: how many there are.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// let xs = Pipeline::new().create(0..3);
    /// assert_eq!(xs.count_globally().to_vec()?, [3]);
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    #[track_caller]
    #[inline(never)]
    pub fn count_globally(self) -> PCollection<u64>
    where
        T: 'static,
    {
        count(self.node)
    }

    /// One element: the sum. Integer overflow is an error.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// assert_eq!(Pipeline::new().create([1_i64, 2, 3]).sum_globally().to_vec()?, [6]);
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    #[track_caller]
    #[inline(never)]
    pub fn sum_globally(self) -> PCollection<T>
    where
        T: Summable,
    {
        self.combine::<Global<T>, _>("sum_globally", Sum::new())
    }

    /// Each distinct element, with how often it occurs.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// let letters = Pipeline::new().create(['a', 'a']);
    /// assert_eq!(letters.count_per_element().to_vec()?, [('a', 2)]);
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    #[track_caller]
    #[inline(never)]
    pub fn count_per_element(self) -> PCollection<(T, u64)>
    where
        T: Key,
    {
        self.combine::<Whole<T>, _>("count_per_element", Count::new())
    }
}

/// Counting needs only the lengths of batches, so one copy serves every element type.
#[track_caller]
#[inline(never)]
fn count(input: NodeId) -> PCollection<u64> {
    let _folded = Composite::open("count_globally");
    let units = PCollection::<()>::new(input).per_batch::<()>(
        "count",
        super::element_wise::BLIND,
        |input, mut out| {
            out.batch.elements.typed_mut().resize(input.len(), ());
            out.send_in_place_of(input);
        },
    );
    units.combine::<Global<()>, _>("count_globally", Count::new())
}

impl<K, V> PCollection<(K, V)> {
    /// Each key with all its values, in no particular order. Holds them all until the input ends,
    /// on disk past the memory budget.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// let groups = Pipeline::new().create([('a', 1), ('a', 1)]).group_by_key();
    /// assert_eq!(groups.to_vec()?, [('a', vec![1, 1])]);
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    #[track_caller]
    #[inline(never)]
    pub fn group_by_key(self) -> PCollection<(K, Vec<V>)>
    where
        K: Key,
        V: Element,
    {
        self.combine::<Pair<K, V>, _>("group_by_key", Gather::new())
    }

    /// Each key with the [`CombineFn`]'s result for its values.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// struct Any;
    ///
    /// impl CombineFn for Any {
    ///     type Input = bool;
    ///     type Accumulator = bool;
    ///     type Output = bool;
    ///
    ///     fn create(&self) -> bool { false }
    ///     fn add(&self, any: &mut bool, one: bool) { *any |= one }
    ///     fn merge(&self, any: &mut bool, other: bool) { *any |= other }
    ///     fn extract(&self, any: bool) -> bool { any }
    /// }
    ///
    /// let pairs = Pipeline::new().create([('a', false), ('a', true)]);
    /// assert_eq!(pairs.combine_per_key(Any).to_vec()?, [('a', true)]);
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    #[track_caller]
    pub fn combine_per_key<C>(self, combine: C) -> PCollection<(K, C::Output)>
    where
        K: Key,
        V: 'static,
        C: CombineFn<Input = V>,
    {
        self.combine::<Pair<K, V>, _>("combine_per_key", combine)
    }

    /// Each key with its values folded by the closure, which must be associative and commutative.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// let best = Pipeline::new().create([('a', 1), ('a', 7)]).reduce_per_key(i32::max);
    /// assert_eq!(best.to_vec()?, [('a', 7)]);
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    #[track_caller]
    pub fn reduce_per_key<F>(self, f: F) -> PCollection<(K, V)>
    where
        K: Key,
        V: Element,
        F: Fn(V, V) -> V + Send + Sync + 'static,
    {
        self.combine::<Pair<K, V>, _>("reduce_per_key", Reduce::new(f))
    }

    /// Each key with how many values it has.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// let pairs = Pipeline::new().create([('a', 1), ('a', 7)]);
    /// assert_eq!(pairs.count_per_key().to_vec()?, [('a', 2)]);
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    #[track_caller]
    #[inline(never)]
    pub fn count_per_key(self) -> PCollection<(K, u64)>
    where
        K: Key,
        V: 'static,
    {
        self.combine::<Pair<K, V>, _>("count_per_key", Count::new())
    }

    /// Each key with the sum of its values. Integer overflow is an error.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// let pairs = Pipeline::new().create([('a', 1), ('a', 7)]);
    /// assert_eq!(pairs.sum_per_key().to_vec()?, [('a', 8)]);
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    #[track_caller]
    #[inline(never)]
    pub fn sum_per_key(self) -> PCollection<(K, V)>
    where
        K: Key,
        V: Summable,
    {
        self.combine::<Pair<K, V>, _>("sum_per_key", Sum::new())
    }
}
