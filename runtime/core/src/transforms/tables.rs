//! The typed half of a grouping.

use super::key_index::Index;
use super::key_table::KeyTable;
use crate::batch::{Elements, elements_of};
use crate::coder::Decoder;
use crate::engine::shuffle::{Grouping, PARTITIONS, Table};
use crate::windows::firing::Op;
use crate::{CombineFn, Element, Key, Result};
use foldhash::fast::RandomState;
use std::any::TypeId;
use std::hash::{BuildHasher, Hash, Hasher};
use std::marker::PhantomData;
use std::sync::Arc;

/// How an element divides into a key and a value, and how a key and a result make an output.
pub(super) trait Split: 'static {
    type Element;
    type Key: Key;
    type Value;
    type Output<R: Element>: Element;

    fn key(element: &Self::Element) -> &Self::Key;
    fn split(element: Self::Element) -> (Self::Key, Self::Value);
    fn join<R: Element>(key: Self::Key, result: R) -> Self::Output<R>;
}

pub(super) struct Pair<K, V>(PhantomData<(K, V)>);
/// The element is the key.
pub(super) struct Whole<K>(PhantomData<K>);
/// There is no key.
pub(super) struct Global<V>(PhantomData<V>);

/// The key of every element in a global grouping.
#[derive(Clone, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub(super) struct NoKey;

macro_rules! splits {
    ($([$($generics:tt)*] $split:ty: $element:ty => ($key:ty, $value:ty) => $output:ty,
        |$a:pat_param| $key_of:expr, |$b:ident| $parts:expr, |$k:pat_param, $r:ident| $join:expr;)*) => {$(
        impl<$($generics)*> Split for $split {
            type Element = $element;
            type Key = $key;
            type Value = $value;
            type Output<R: Element> = $output;

            fn key($a: &$element) -> &$key { $key_of }
            fn split($b: $element) -> ($key, $value) { $parts }
            fn join<R: Element>($k: $key, $r: R) -> $output { $join }
        }
    )*};
}

splits! {
    [K: Key, V: 'static] Pair<K, V>: (K, V) => (K, V) => (K, R),
        |pair| &pair.0, |pair| pair, |key, result| (key, result);
    [K: Key] Whole<K>: K => (K, ()) => (K, R),
        |key| key, |key| (key, ()), |key, result| (key, result);
    [V: 'static] Global<V>: V => (NoKey, V) => R,
        |_| &NoKey, |value| (NoKey, value), |_, result| result;
}

pub(super) struct Combining<S, C> {
    combine: C,
    /// Picks partitions, so all workers share it.
    hasher: RandomState,
    split: PhantomData<fn(S)>,
}

impl<S, C> Combining<S, C> {
    pub fn new(combine: C) -> Self {
        Combining {
            combine,
            hasher: RandomState::default(),
            split: PhantomData,
        }
    }
}

struct TypedTable<S: Split, C: CombineFn> {
    shared: Arc<Combining<S, C>>,
    table: KeyTable<S::Key, C::Accumulator>,
    parts: Vec<Vec<(S::Key, C::Accumulator)>>,
    slots: Vec<Option<C::Accumulator>>,
}

fn no_key<K: 'static>() -> Option<&'static K> {
    (&NoKey as &dyn std::any::Any).downcast_ref()
}

impl<S: Split, C: CombineFn<Input = S::Value>> Grouping for Combining<S, C> {
    fn table(self: Arc<Self>) -> Box<dyn Table> {
        Box::new(TypedTable {
            shared: self,
            table: KeyTable::new(),
            parts: Vec::new(),
            slots: Vec::new(),
        })
    }

    fn is_global(&self) -> bool {
        TypeId::of::<S::Key>() == TypeId::of::<NoKey>()
    }

    fn grows(&self) -> bool {
        C::GROWS
    }
}

impl<S: Split, C: CombineFn<Input = S::Value>> TypedTable<S, C> {
    /// Numbers keys by their positions. The entries' accumulators are then not used.
    #[inline(never)]
    fn key_id(&mut self, key: &S::Key) -> u32 {
        let position = self.table.position(key, 0);
        if position == self.table.entries.len() {
            self.table
                .entries
                .push((key.clone(), self.shared.combine.create()));
        }
        position as u32
    }

    #[inline(never)]
    fn take_slot(&mut self, slot: u32, keep: bool) -> C::Accumulator {
        while self.slots.len() <= slot as usize {
            self.slots.push(None);
        }
        let slot = &mut self.slots[slot as usize];
        let accumulator = if keep { slot.clone() } else { slot.take() };
        accumulator.unwrap_or_else(|| self.shared.combine.create())
    }
}

impl<S: Split, C: CombineFn<Input = S::Value>> Table for TypedTable<S, C> {
    fn index(&mut self) -> &mut Index {
        &mut self.table.index
    }

    fn len(&self) -> usize {
        self.table.entries.len()
    }

    fn add(&mut self, input: &mut dyn Elements, look_up: bool) {
        let (combine, input) = (&self.shared.combine, input.typed_mut::<S::Element>());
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

    fn merge(&mut self, part: &mut dyn Elements) {
        let merge = |accumulator: &mut _, other| self.shared.combine.merge(accumulator, other);
        let entries = part.typed_mut::<(S::Key, C::Accumulator)>();
        self.table
            .absorb(entries, Pair::key, Pair::split, merge, |first| first);
    }

    fn scatter(&mut self, routes: &mut Vec<u8>) {
        self.table.index.clear();
        self.parts.resize_with(PARTITIONS, Vec::new);
        routes.resize(self.table.entries.len(), 0);
        for (entry, route) in self.table.entries.drain(..).zip(routes) {
            if !self.shared.is_global() {
                *route = (self.shared.hasher.hash_one(&entry.0) >> 32) as u8;
            }
            self.parts[usize::from(*route)].push(entry);
        }
    }

    fn take_part(&mut self, partition: Option<usize>, min: usize) -> Option<Box<dyn Elements>> {
        let entries = partition.map_or(&mut self.table.entries, |index| &mut self.parts[index]);
        (entries.len() >= min).then(|| {
            let mut part = elements_of::<(S::Key, C::Accumulator)>();
            let capacity = if min > 1 { entries.capacity() } else { 0 };
            part.swap(entries);
            entries.reserve_exact(capacity);
            part
        })
    }

    fn extract(&mut self) -> Box<dyn Elements> {
        self.table.index.clear();
        let mut output = elements_of::<S::Output<C::Output>>();
        let extract = |(key, accumulator)| S::join(key, self.shared.combine.extract(accumulator));
        output
            .typed_mut()
            .extend(self.table.entries.drain(..).map(extract));
        output
    }

    #[cold]
    fn hash_key(&self, entry: usize, mut hasher: &mut dyn Hasher) {
        self.table.entries[entry].0.hash(&mut hasher);
    }

    #[cold]
    fn decode_key(&mut self, from: &mut Decoder<'_>) -> Result<()> {
        self.key_id(&serde::Deserialize::deserialize(from)?);
        Ok(())
    }

    #[cold]
    fn key_ids(&mut self, input: &dyn Elements) -> Vec<u32> {
        let mut ids = Vec::new();
        for element in input.typed::<S::Element>() {
            ids.push(self.key_id(S::key(element)));
        }
        ids
    }

    #[cold]
    fn retain_keys(&mut self, is_kept: &[bool]) {
        let old = std::mem::replace(&mut self.table, KeyTable::new());
        for (entry, &is_kept) in old.entries.iter().zip(is_kept) {
            if is_kept {
                self.key_id(&entry.0);
            }
        }
    }

    #[cold]
    fn move_to_slots(&mut self) -> Vec<u32> {
        self.table.index.clear();
        let mut ids = Vec::new();
        for (key, accumulator) in std::mem::take(&mut self.table.entries) {
            ids.push(self.key_id(&key));
            self.slots.push(Some(accumulator));
        }
        ids
    }

    #[cold]
    fn apply(
        &mut self,
        ops: &[Op],
        input: Option<&mut dyn Elements>,
    ) -> (Box<dyn Elements>, Vec<bool>) {
        let (shared, mut fired) = (self.shared.clone(), Vec::new());
        let mut output = elements_of::<S::Output<C::Output>>();
        let (combine, outputs) = (&shared.combine, output.typed_mut());
        let mut input = input.map(|input| input.typed_mut::<S::Element>().drain(..));
        for &op in ops {
            match op {
                Op::Take(slot) => {
                    if let (Some(element), Some(slot)) =
                        (input.as_mut().and_then(Iterator::next), slot)
                    {
                        let mut accumulator = self.take_slot(slot, false);
                        combine.add(&mut accumulator, S::split(element).1);
                        self.slots[slot as usize] = Some(accumulator);
                    }
                }
                Op::Merge { from, into, keep } => {
                    let mut accumulator = self.take_slot(into, false);
                    combine.merge(&mut accumulator, self.take_slot(from, keep));
                    self.slots[into as usize] = Some(accumulator);
                }
                Op::Fire { key, slot, keep } => {
                    let accumulator = self.take_slot(slot, keep);
                    let key = no_key().unwrap_or_else(|| &self.table.entries[key as usize].0);
                    let has_result = combine.has_result(&accumulator);
                    fired.push(has_result);
                    if has_result {
                        outputs.push(S::join(S::Key::clone(key), combine.extract(accumulator)));
                    }
                }
                Op::Clear(slot) => drop(self.take_slot(slot, false)),
            }
        }
        (output, fired)
    }
}
