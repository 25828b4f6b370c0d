//! The typed halves of groupings.

use super::key_table::KeyTable;
use crate::batch::{Elements, elements_of};
use crate::engine::shuffle::{Grouping, PARTITIONS, Table};
use crate::{CombineFn, Key};
use foldhash::fast::RandomState;
use std::hash::BuildHasher;
use std::marker::PhantomData;
use std::sync::Arc;

/// How an element divides into a key and a value.
pub(super) trait Split: 'static {
    type Element;
    type Key: Key;
    type Value;

    fn key(element: &Self::Element) -> &Self::Key;
    fn split(element: Self::Element) -> (Self::Key, Self::Value);
}

pub(super) struct Pair<K, V>(PhantomData<(K, V)>);
/// The element is the key.
pub(super) struct Whole<K>(PhantomData<K>);

impl<K: Key, V: 'static> Split for Pair<K, V> {
    type Element = (K, V);
    type Key = K;
    type Value = V;

    fn key(pair: &(K, V)) -> &K {
        &pair.0
    }

    fn split(pair: (K, V)) -> (K, V) {
        pair
    }
}

impl<K: Key> Split for Whole<K> {
    type Element = K;
    type Key = K;
    type Value = ();

    fn key(key: &K) -> &K {
        key
    }

    fn split(key: K) -> (K, ()) {
        (key, ())
    }
}

/// Combines per key.
pub(super) struct Keyed<S, C> {
    combine: C,
    /// Picks partitions, so all workers share it.
    hasher: RandomState,
    split: PhantomData<fn(S)>,
}

impl<S, C> Keyed<S, C> {
    pub fn new(combine: C) -> Self {
        Keyed {
            combine,
            hasher: RandomState::default(),
            split: PhantomData,
        }
    }
}

struct KeyedTable<S: Split, C: CombineFn> {
    keyed: Arc<Keyed<S, C>>,
    table: KeyTable<S::Key, C::Accumulator>,
    parts: Vec<Vec<(S::Key, C::Accumulator)>>,
}

impl<S: Split, C: CombineFn<Input = S::Value>> Grouping for Keyed<S, C> {
    fn table(self: Arc<Self>) -> Box<dyn Table> {
        Box::new(KeyedTable {
            keyed: self,
            table: KeyTable::new(),
            parts: Vec::new(),
        })
    }

    fn partitions(&self) -> usize {
        PARTITIONS
    }
}

impl<S: Split, C: CombineFn<Input = S::Value>> Table for KeyedTable<S, C> {
    fn add(&mut self, input: &mut dyn Elements, look_up: bool) {
        let (combine, input) = (&self.keyed.combine, input.typed_mut::<S::Element>());
        let update = |accumulator: &mut _, value| combine.add(accumulator, value);
        let start = |value| {
            let mut accumulator = combine.create();
            update(&mut accumulator, value);
            accumulator
        };
        if look_up {
            return self.table.absorb(input, S::key, S::split, update, start);
        }
        for (key, value) in input.drain(..).map(S::split) {
            self.table.entries.push((key, start(value)));
        }
    }

    fn len(&self) -> usize {
        self.table.entries.len()
    }

    fn scatter(&mut self) {
        self.table.forget_keys();
        self.parts.resize_with(PARTITIONS, Vec::new);
        for entry in self.table.entries.drain(..) {
            let hash = self.keyed.hasher.hash_one(&entry.0);
            self.parts[(hash >> 32) as usize % PARTITIONS].push(entry);
        }
    }

    fn take_part(&mut self, partition: usize, min: usize) -> Option<Box<dyn Elements>> {
        let entries = &mut self.parts[partition];
        (entries.len() >= min).then(|| {
            let mut part = elements_of::<(S::Key, C::Accumulator)>();
            let capacity = if min > 1 { entries.capacity() } else { 0 };
            part.swap(entries);
            entries.reserve_exact(capacity);
            part
        })
    }

    fn merge(&mut self, part: &mut dyn Elements) {
        let merge = |accumulator: &mut _, other| self.keyed.combine.merge(accumulator, other);
        let entries = part.typed_mut::<(S::Key, C::Accumulator)>();
        self.table
            .absorb(entries, Pair::key, Pair::split, merge, |first| first);
    }

    fn extract(&mut self) -> Box<dyn Elements> {
        self.table.forget_keys();
        let entries = std::mem::take(&mut self.table.entries).into_iter();
        let extract = |(key, accumulator)| (key, self.keyed.combine.extract(accumulator));
        let mut output = elements_of::<(S::Key, C::Output)>();
        output.swap(&mut entries.map(extract).collect::<Vec<_>>());
        output
    }
}

/// Combines everything into one accumulator, with no hashing.
pub(super) struct Global<C>(pub C);

struct GlobalTable<C: CombineFn> {
    global: Arc<Global<C>>,
    accumulator: Option<C::Accumulator>,
}

impl<C: CombineFn> Grouping for Global<C> {
    fn table(self: Arc<Self>) -> Box<dyn Table> {
        Box::new(GlobalTable {
            global: self,
            accumulator: None,
        })
    }

    fn partitions(&self) -> usize {
        1
    }
}

impl<C: CombineFn> GlobalTable<C> {
    /// Out of the table, an accumulator can stay in a register.
    fn take(&mut self) -> C::Accumulator {
        let accumulator = self.accumulator.take();
        accumulator.unwrap_or_else(|| self.global.0.create())
    }
}

impl<C: CombineFn> Table for GlobalTable<C> {
    fn add(&mut self, input: &mut dyn Elements, _: bool) {
        let mut accumulator = self.take();
        for element in input.typed_mut().drain(..) {
            self.global.0.add(&mut accumulator, element);
        }
        self.accumulator = Some(accumulator);
    }

    fn len(&self) -> usize {
        1
    }

    fn scatter(&mut self) {}

    fn take_part(&mut self, _: usize, _: usize) -> Option<Box<dyn Elements>> {
        let mut part = elements_of::<C::Accumulator>();
        part.typed_mut().push(self.accumulator.take()?);
        Some(part)
    }

    fn merge(&mut self, part: &mut dyn Elements) {
        let mut accumulator = self.take();
        while let Some(other) = part.typed_mut().pop() {
            self.global.0.merge(&mut accumulator, other);
        }
        self.accumulator = Some(accumulator);
    }

    fn extract(&mut self) -> Box<dyn Elements> {
        let (accumulator, mut output) = (self.take(), elements_of::<C::Output>());
        output.typed_mut().push(self.global.0.extract(accumulator));
        output
    }
}
