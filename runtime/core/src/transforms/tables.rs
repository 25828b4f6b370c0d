//! The typed loops of a grouping.
//!
//! Entries lie in a plain `Vec`, and the hash table holds only their positions. So the table's
//! growth, which is most of its code, is compiled once rather than in each cell for each key type.

use crate::batch::{Elements, elements_of};
use crate::engine::shuffle::{Grouping, PARTITIONS, Table};
use crate::{CombineFn, Key};
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use std::hash::BuildHasher;
use std::marker::PhantomData;
use std::sync::Arc;

/// Positions of entries, each with the low half of its key's hash. The high half picks partitions.
#[derive(Default)]
struct Index(HashTable<(u32, u32)>);

#[inline]
fn widen(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

impl Index {
    #[inline]
    fn find(&self, hash: u64, mut is_key: impl FnMut(usize) -> bool) -> Option<usize> {
        let matches = |slot: &(u32, u32)| is_key(slot.0 as usize);
        let slot = self.0.find(widen(hash as u32), matches)?;
        Some(slot.0 as usize)
    }

    #[inline(never)]
    fn insert(&mut self, hash: u64, position: usize) {
        let position = u32::try_from(position).expect("a partition has under 4 billion keys");
        let slot = (position, hash as u32);
        self.0.insert_unique(widen(slot.1), slot, |slot| widen(slot.1));
    }

    #[inline(never)]
    fn reserve(&mut self, more: usize) {
        self.0.reserve(more, |slot| widen(slot.1));
    }

    #[inline(never)]
    fn clear(&mut self) {
        if !self.0.is_empty() {
            self.0.clear();
        }
    }
}

/// Combines per key. `split` takes an element apart into its key and its value.
pub(super) struct Keyed<T, S, C> {
    split: S,
    combine: C,
    hasher: RandomState,
    element: PhantomData<fn(T)>,
}

impl<T, S, C> Keyed<T, S, C> {
    pub fn new(split: S, combine: C) -> Self {
        Keyed {
            split,
            combine,
            hasher: RandomState::default(),
            element: PhantomData,
        }
    }
}

struct KeyedTable<T, S, K, C: CombineFn> {
    keyed: Arc<Keyed<T, S, C>>,
    index: Index,
    entries: Vec<(K, C::Accumulator)>,
    parts: Vec<Vec<(K, C::Accumulator)>>,
}

impl<T: 'static, S, K: Key, C: CombineFn> Grouping for Keyed<T, S, C>
where
    S: Fn(T) -> (K, C::Input) + Send + Sync + 'static,
{
    fn table(self: Arc<Self>) -> Box<dyn Table> {
        Box::new(KeyedTable {
            keyed: self,
            index: Index::default(),
            entries: Vec::new(),
            parts: Vec::new(),
        })
    }

    fn partitions(&self) -> usize {
        PARTITIONS
    }
}

impl<T: 'static, S, K: Key, C: CombineFn> Table for KeyedTable<T, S, K, C>
where
    S: Fn(T) -> (K, C::Input) + Send + Sync + 'static,
{
    fn add(&mut self, input: &mut dyn Elements, look_up: bool) {
        let (keyed, entries) = (&*self.keyed, &mut self.entries);
        for element in input.typed_mut::<T>().drain(..) {
            let (key, value) = (keyed.split)(element);
            if look_up {
                let hash = keyed.hasher.hash_one(&key);
                if let Some(found) = self.index.find(hash, |at| entries[at].0 == key) {
                    keyed.combine.add(&mut entries[found].1, value);
                    continue;
                }
                self.index.insert(hash, entries.len());
            }
            let mut accumulator = keyed.combine.create();
            keyed.combine.add(&mut accumulator, value);
            entries.push((key, accumulator));
        }
    }

    fn len(&self) -> usize {
        self.entries.len()
    }

    fn scatter(&mut self) {
        self.index.clear();
        self.parts.resize_with(PARTITIONS, Vec::new);
        for entry in self.entries.drain(..) {
            let hash = self.keyed.hasher.hash_one(&entry.0);
            self.parts[(hash >> 32) as usize % PARTITIONS].push(entry);
        }
    }

    fn take_part(&mut self, partition: usize, min: usize) -> Option<Box<dyn Elements>> {
        let entries = &mut self.parts[partition];
        (entries.len() >= min).then(|| {
            let mut part = elements_of::<(K, C::Accumulator)>();
            let capacity = if min > 1 { entries.capacity() } else { 0 };
            part.swap(entries);
            entries.reserve_exact(capacity);
            part
        })
    }

    fn merge(&mut self, part: &mut dyn Elements) {
        let (keyed, entries) = (&*self.keyed, &mut self.entries);
        self.index.reserve(part.len());
        for (key, accumulator) in part.typed_mut::<(K, C::Accumulator)>().drain(..) {
            let hash = keyed.hasher.hash_one(&key);
            match self.index.find(hash, |at| entries[at].0 == key) {
                Some(found) => keyed.combine.merge(&mut entries[found].1, accumulator),
                None => {
                    self.index.insert(hash, entries.len());
                    entries.push((key, accumulator));
                }
            }
        }
    }

    fn extract(&mut self) -> Box<dyn Elements> {
        let entries = std::mem::take(&mut self.entries).into_iter();
        let extract = |(key, accumulator)| (key, self.keyed.combine.extract(accumulator));
        let mut output = elements_of::<(K, C::Output)>();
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
