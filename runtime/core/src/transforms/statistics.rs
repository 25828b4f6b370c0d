//! The aggregations beyond counts and sums, each for a whole collection and for each key.

use super::combiners::Reduce;
use super::sketches::{Distinct, Mean, Number, Quantiles, Top, compare};
use super::tables::Global;
use crate::graph::Composite;
use crate::{Element, Key, PCollection};

/// Declares an aggregation of values of type `V`, both ways. `$before` is a step for each value, with
/// its emitter, and `$after` one for each result.
macro_rules! aggregations {
    ($($(#[$doc:meta])* $globally:ident / $per_key:ident ($($arg:ident: $type:ty),*) -> $output:ty
        where V: [$($bounds:tt)*] { $combine:expr $(, before $before:expr, after $after:expr)? })*) => {
        impl<V> PCollection<V> {$(
            $(#[$doc])*
            #[track_caller]
            pub fn $globally(self, $($arg: $type),*) -> PCollection<$output>
            where
                V: $($bounds)*,
            {
                let _folded = Composite::open(stringify!($globally));
                self$(.flat_map_into(|value, out| out.emit($before(out.timestamp(), value))))?
                    .combine_globally($combine)
                    $(.map($after))?
            }
        )*}

        impl<K, V> PCollection<(K, V)> {$(
            #[doc = concat!("[`", stringify!($globally), "`](Self::", stringify!($globally), ") for each key.")]
            /// The example there has both.
            #[track_caller]
            pub fn $per_key(self, $($arg: $type),*) -> PCollection<(K, $output)>
            where
                K: Key,
                V: $($bounds)*,
            {
                let _folded = Composite::open(stringify!($per_key));
                self$(.flat_map_into(|(key, value), out| out.emit((key, $before(out.timestamp(), value)))))?
                    .combine_per_key($combine)
                    $(.map_values($after))?
            }
        )*}
    };
}

aggregations! {
    /// The least element, or none of an empty collection. NaN counts as greater than any number.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// let xs = Pipeline::new().create([1.5, 4.0]);
    /// assert_eq!(xs.min_globally().to_vec()?, [1.5]);
    /// assert_eq!(xs.with_keys(|_| 'a').min_per_key().to_vec()?, [('a', 1.5)]);
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    min_globally / min_per_key () -> V where V: [Element + PartialOrd] {
        Reduce::new(|a: V, b: V| std::cmp::min_by(a, b, compare))
    }

    /// The greatest element, or none of an empty collection.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// let xs = Pipeline::new().create([1.5, 4.0]);
    /// assert_eq!(xs.max_globally().to_vec()?, [4.0]);
    /// assert_eq!(xs.with_keys(|_| 'a').max_per_key().to_vec()?, [('a', 4.0)]);
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    max_globally / max_per_key () -> V where V: [Element + PartialOrd] {
        Reduce::new(|a: V, b: V| std::cmp::max_by(a, b, compare))
    }

    /// The mean, which for no elements is NaN.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// let xs = Pipeline::new().create([1, 2]);
    /// assert_eq!(xs.mean_globally().to_vec()?, [1.5]);
    /// assert_eq!(xs.with_keys(|_| 'a').mean_per_key().to_vec()?, [('a', 1.5)]);
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    mean_globally / mean_per_key () -> f64 where V: [Number] { Mean::new() }

    /// The `n` greatest elements, the greatest first.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// let xs = Pipeline::new().create([3, 9, 1]);
    /// assert_eq!(xs.top(2).to_vec()?, [[9, 3]]);
    /// assert_eq!(xs.with_keys(|_| 'a').top_per_key(2).to_vec()?, [('a', vec![9, 3])]);
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    top / top_per_key (n: usize) -> Vec<V> where V: [Element + PartialOrd] { Top::new(n, compare::<V>) }

    /// The `n` least elements, the least first.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// let xs = Pipeline::new().create([3, 9, 1]);
    /// assert_eq!(xs.smallest(2).to_vec()?, [[1, 3]]);
    /// assert_eq!(xs.with_keys(|_| 'a').smallest_per_key(2).to_vec()?, [('a', vec![1, 3])]);
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    smallest / smallest_per_key (n: usize) -> Vec<V> where V: [Element + PartialOrd] {
        Top::new(n, |a: &V, b: &V| compare(b, a))
    }

    /// `n` elements, chosen at random and each as likely as any other.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// let xs = Pipeline::new().create([7, 7, 7]);
    /// assert_eq!(xs.sample(2).to_vec()?, [[7, 7]]);
    /// assert_eq!(xs.with_keys(|_| 'a').sample_per_key(2).to_vec()?, [('a', vec![7, 7])]);
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    sample / sample_per_key (n: usize) -> Vec<V> where V: [Element] {
        Top::new(n, |a: &(u64, V), b: &(u64, V)| a.0.cmp(&b.0)),
        before |_, value: V| (fastrand::u64(..), value),
        after |drawn: Vec<(u64, V)>| drawn.into_iter().map(|it| it.1).collect()
    }

    /// The element with the latest timestamp.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// let xs = Pipeline::new().create([9, 5]).with_timestamps(|&s| Timestamp::from_secs(s));
    /// assert_eq!(xs.latest_globally().to_vec()?, [9]);
    /// assert_eq!(xs.with_keys(|_| 'a').latest_per_key().to_vec()?, [('a', 9)]);
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    latest_globally / latest_per_key () -> V where V: [Element] {
        Reduce::new(|a: (crate::Timestamp, V), b| std::cmp::max_by_key(a, b, |it| it.0)),
        before |time, value: V| (time, value),
        after |latest: (crate::Timestamp, V)| latest.1
    }

    /// `count` evenly spaced quantiles, from the least element to the greatest. They are exact for up
    /// to 1,000 elements, and beyond that nearly always within 1% of their rank.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// let xs = Pipeline::new().create(0..=100);
    /// assert_eq!(xs.approximate_quantiles(3).to_vec()?, [[0, 50, 100]]);
    /// assert_eq!(xs.with_keys(|_| 'a').approximate_quantiles_per_key(3).to_vec()?, [('a', vec![0, 50, 100])]);
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    approximate_quantiles / approximate_quantiles_per_key (count: usize) -> Vec<V>
        where V: [Element + PartialOrd] { Quantiles::new(count) }

    /// How many distinct elements there are: exactly up to 4,096, and beyond that with a standard
    /// error of 1.6%.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// let xs = Pipeline::new().create([1, 1, 2]);
    /// assert_eq!(xs.approximate_distinct_count().to_vec()?, [2]);
    /// assert_eq!(xs.with_keys(|_| 'a').approximate_distinct_count_per_key().to_vec()?, [('a', 2)]);
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    approximate_distinct_count / approximate_distinct_count_per_key () -> u64 where V: [Key] { Distinct::new() }
}

impl<T> PCollection<T> {
    /// The `n` elements for which the closure gives the most, the greatest first.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// let xs = Pipeline::new().create([3_i32, -9, 1]);
    /// assert_eq!(xs.top_by(2, |x| x.abs()).to_vec()?, [[-9, 3]]);
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    #[track_caller]
    pub fn top_by<R, F>(self, n: usize, rank: F) -> PCollection<Vec<T>>
    where
        T: Element,
        R: PartialOrd,
        F: Fn(&T) -> R + Send + Sync + 'static,
    {
        let top = Top::new(n, move |a: &T, b: &T| compare(&rank(a), &rank(b)));
        self.combine::<Global<T>, _>("top_by", top)
    }

    /// The elements folded by the closure, which must be associative and commutative.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// let xs = Pipeline::new().create(1..=4);
    /// assert_eq!(xs.reduce_globally(|a, b| a * b).to_vec()?, [24]);
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    #[track_caller]
    pub fn reduce_globally<F>(self, f: F) -> PCollection<T>
    where
        T: Element,
        F: Fn(T, T) -> T + Send + Sync + 'static,
    {
        self.combine::<Global<T>, _>("reduce_globally", Reduce::new(f))
    }
}
