//! Steps over key-value pairs: taking them apart, and joining them.

use crate::graph::Composite;
use crate::{CombineFn, Element, Key, PCollection};
use std::marker::PhantomData;

impl<T> PCollection<T> {
    /// Pairs each element with the key that the closure gives it.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// let xs = Pipeline::new().create([1, 2]);
    /// assert_eq!(xs.with_keys(|x| x % 2).to_vec()?, [(1, 1), (0, 2)]);
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    #[track_caller]
    pub fn with_keys<K, F>(self, key_of: F) -> PCollection<(K, T)>
    where
        T: Element,
        K: Element,
        F: Fn(&T) -> K + Send + Sync + 'static,
    {
        self.map(move |element| (key_of(&element), element))
            .named("with_keys")
    }

    /// Each distinct element, once for each window.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// let xs = Pipeline::new().create([7, 7]);
    /// assert_eq!(xs.distinct().to_vec()?, [7]);
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    #[track_caller]
    pub fn distinct(self) -> PCollection<T>
    where
        T: Key,
    {
        let _folded = Composite::open("distinct");
        self.count_per_element()
            .flat_map(|(element, count)| (count > 0).then_some(element))
    }
}

type Groups<V, W> = (Vec<V>, Vec<W>);

struct CoGroup<V, W>(PhantomData<fn(V, W)>);

impl<V: Element, W: Element> CombineFn for CoGroup<V, W> {
    type Input = Result<V, W>;
    type Accumulator = Groups<V, W>;
    type Output = Groups<V, W>;
    const GROWS: bool = true;

    fn create(&self) -> Groups<V, W> {
        Default::default()
    }

    fn add(&self, groups: &mut Groups<V, W>, value: Result<V, W>) {
        match value {
            Ok(left) => super::combiners::gather(&mut groups.0, left),
            Err(right) => super::combiners::gather(&mut groups.1, right),
        }
    }

    fn merge(&self, groups: &mut Groups<V, W>, (mut left, mut right): Groups<V, W>) {
        groups.0.append(&mut left);
        groups.1.append(&mut right);
    }

    fn extract(&self, groups: Groups<V, W>) -> Groups<V, W> {
        groups
    }
}

/// The values, or one `None` if there are none.
fn or_none<V>(values: &[V]) -> impl Iterator<Item = Option<&V>> {
    values
        .iter()
        .map(Some)
        .chain(values.is_empty().then_some(None))
}

macro_rules! joins {
    ($($(#[$doc:meta])* $name:ident -> $value:ty, |$left:ident, $right:ident| $pair:expr;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name<W>(self, other: PCollection<(K, W)>) -> PCollection<(K, $value)>
        where
            K: Key,
            V: Element,
            W: Element,
        {
            let _folded = Composite::open(stringify!($name));
            self.co_group_by_key(other).flat_map_into(|(key, (lefts, rights)), out| {
                let pair = |$left: Option<&V>, $right: Option<&W>| Some($pair);
                for left in or_none(&lefts) {
                    let pairs = or_none(&rights).filter(|right| left.is_some() || right.is_some());
                    for pair in pairs.filter_map(|right| pair(left, right)) {
                        out.emit((key.clone(), pair));
                    }
                }
            })
        }
    )*};
}

impl<K, V> PCollection<(K, V)> {
    /// The key of each pair.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// let pairs = Pipeline::new().create([('a', 1), ('a', 7)]);
    /// assert_eq!(pairs.keys().to_vec()?, ['a', 'a']);
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    #[track_caller]
    pub fn keys(self) -> PCollection<K>
    where
        K: Element,
        V: 'static,
    {
        self.map(|pair| pair.0).named("keys")
    }

    /// The value of each pair.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// let pairs = Pipeline::new().create([('a', 1), ('a', 7)]);
    /// assert_eq!(pairs.values().to_vec()?, [1, 7]);
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    #[track_caller]
    pub fn values(self) -> PCollection<V>
    where
        K: 'static,
        V: Element,
    {
        self.map(|pair| pair.1).named("values")
    }

    /// Each value becomes the key, and each key the value.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// let pairs = Pipeline::new().create([('a', 1), ('a', 7)]);
    /// assert_eq!(pairs.swap().to_vec()?, [(1, 'a'), (7, 'a')]);
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    #[track_caller]
    pub fn swap(self) -> PCollection<(V, K)>
    where
        K: Element,
        V: Element,
    {
        self.map(|(key, value)| (value, key)).named("swap")
    }

    /// Each key, with what the closure gives for its value.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// let pairs = Pipeline::new().create([('a', 1), ('a', 7)]);
    /// assert_eq!(pairs.map_values(|x| x * 2).to_vec()?, [('a', 2), ('a', 14)]);
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    #[track_caller]
    pub fn map_values<W, F>(self, f: F) -> PCollection<(K, W)>
    where
        K: Element,
        V: 'static,
        W: Element,
        F: Fn(V) -> W + Send + Sync + 'static,
    {
        self.map(move |(key, value)| (key, f(value)))
            .named("map_values")
    }

    /// Each key of either collection, with its values in both. They need the same windows.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// let p = Pipeline::new();
    /// let groups = p.create([(1, 'a')]).co_group_by_key(p.create([(1, true)]));
    /// assert_eq!(groups.to_vec()?, [(1, (vec!['a'], vec![true]))]);
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    #[track_caller]
    pub fn co_group_by_key<W>(self, other: PCollection<(K, W)>) -> PCollection<(K, Groups<V, W>)>
    where
        K: Key,
        V: Element,
        W: Element,
    {
        let _folded = Composite::open("co_group_by_key");
        self.map_values(Ok)
            .flatten([other.map_values(Err)])
            .combine_per_key(CoGroup(PhantomData))
    }

    joins! {
        /// Every pair of values that have the same key, and are in the same window and pane.
        ///
        /// ```
        /// # use beamcell::prelude::*;
        /// let p = Pipeline::new();
        /// let joined = p.create([(1, 'a'), (2, 'b')]).join(p.create([(1, true), (3, false)]));
        /// assert_eq!(joined.to_vec()?, [(1, ('a', true))]);
        /// # Ok::<(), beamcell::Error>(())
        /// ```
        join -> (V, W), |left, right| (left.filter(|_| right.is_some())?.clone(), right?.clone());
        /// Like [`join`](Self::join), and also this collection's values that have no match.
        ///
        /// ```
        /// # use beamcell::prelude::*;
        /// let p = Pipeline::new();
        /// let joined = p.create([(1, 'a')]).left_join(p.create([(2, true)])).to_vec()?;
        /// assert_eq!(joined, [(1, ('a', None))]);
        /// # Ok::<(), beamcell::Error>(())
        /// ```
        left_join -> (V, Option<W>), |left, right| (left?.clone(), right.cloned());
        /// Like [`join`](Self::join), and also the other collection's values that have no match.
        ///
        /// ```
        /// # use beamcell::prelude::*;
        /// let p = Pipeline::new();
        /// let joined = p.create([(1, 'a')]).right_join(p.create([(2, true)])).to_vec()?;
        /// assert_eq!(joined, [(2, (None, true))]);
        /// # Ok::<(), beamcell::Error>(())
        /// ```
        right_join -> (Option<V>, W), |left, right| (left.cloned(), right?.clone());
        /// Like [`join`](Self::join), and also the values of either that have no match.
        ///
        /// ```
        /// # use beamcell::prelude::*;
        /// let p = Pipeline::new();
        /// let mut joined = p.create([(1, 'a')]).full_join(p.create([(2, true)])).to_vec()?;
        /// joined.sort();
        /// assert_eq!(joined, [(1, (Some('a'), None)), (2, (None, Some(true)))]);
        /// # Ok::<(), beamcell::Error>(())
        /// ```
        full_join -> (Option<V>, Option<W>), |left, right| (left.cloned(), right.cloned());
    }
}
