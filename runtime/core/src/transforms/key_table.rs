//! A map from keys to accumulators that works a batch at a time.
//!
//! A look-up mostly waits for memory. So a batch is hashed in one loop, looked up in a second and
//! added in a third, and each loop prefetches for the next, which no library's map lets it do.
//! Entries lie in a plain `Vec` and the index holds their positions, so most of the code is not
//! generic, and is compiled once rather than in each cell.

use super::key_index::{CERTAIN, Index};
use std::any::{Any, TypeId};
use std::hash::{BuildHasher, Hash};

pub(crate) struct KeyTable<K, A> {
    /// Whoever removes entries has to clear the index.
    pub entries: Vec<(K, A)>,
    pub index: Index,
}

fn as_text<K: 'static>(key: &K) -> Option<&String> {
    (key as &dyn Any).downcast_ref()
}

impl<K: Eq + Hash + 'static, A> KeyTable<K, A> {
    pub fn new() -> Self {
        KeyTable {
            entries: Vec::new(),
            index: Index::new(),
        }
    }

    /// The position of the key of the batch's element `row`. For a new key it is the end of `entries`.
    #[inline(never)]
    pub fn position(&mut self, key: &K, row: usize) -> usize {
        let (entries, index) = (&self.entries, &mut self.index);
        let is_key = |at: usize| entries[at].0 == *key;
        match as_text(key) {
            Some(text) => index.find_or_insert_text(text, row, &is_key, entries.len()),
            None => index.find_or_insert(
                index.hasher.hash_one(key) as u32,
                row,
                &is_key,
                entries.len(),
            ),
        }
    }

    /// Empties `items` into the table: `update` takes the value of a key that it has, and `start`
    /// makes the accumulator of one that it has not.
    #[inline]
    pub fn absorb<T, V>(
        &mut self,
        items: &mut Vec<T>,
        key_of: impl Fn(&T) -> &K,
        split: impl Fn(T) -> (K, V),
        update: impl Fn(&mut A, V),
        start: impl Fn(V) -> A,
    ) {
        let index = &mut self.index;
        let mut guesses =
            index.start_batch(items.len(), TypeId::of::<K>() == TypeId::of::<String>());
        if !index.is_hot() {
            for (row, (item, hash)) in items.iter().zip(&mut guesses).enumerate() {
                *hash = hash.wrapping_add(match as_text(key_of(item)) {
                    Some(text) => index.note_text(row, text),
                    None => index.hasher.hash_one(key_of(item)) as u32,
                });
                index.prefetch_slot(*hash);
            }
            index.guess(
                &mut guesses,
                self.entries.as_ptr().cast(),
                size_of::<(K, A)>(),
            );
        }
        let mut wrong = 0;
        let mut entries = &mut self.entries[..];
        for (row, (item, guess)) in items.drain(..).zip(&mut guesses).enumerate() {
            let (key, value) = split(item);
            match entries.get_mut((*guess & !CERTAIN) as usize) {
                Some(entry) if *guess >= CERTAIN || entry.0 == key => update(&mut entry.1, value),
                _ => {
                    wrong += 1;
                    let position = self.position(&key, row);
                    match self.entries.get_mut(position) {
                        Some(entry) => update(&mut entry.1, value),
                        None => self.entries.push((key, start(value))),
                    }
                    (*guess, entries) = (position as u32, &mut self.entries);
                }
            }
        }
        self.index.finish_batch(guesses, wrong);
    }
}
