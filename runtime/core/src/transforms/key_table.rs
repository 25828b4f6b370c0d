//! A map from keys to accumulators that works a batch at a time.
//!
//! A look-up mostly waits for memory. So a batch is hashed in one loop, looked up in a second and
//! added in a third, and each loop prefetches for the next, which no library's map lets it do.
//! Entries lie in a plain `Vec` and the index holds their positions, so most of the code is not
//! generic, and is compiled once rather than in each cell.

use foldhash::fast::RandomState;
use std::any::{Any, TypeId};
use std::hash::{BuildHasher, Hash};

pub(crate) struct KeyTable<K, A> {
    pub entries: Vec<(K, A)>,
    index: Index,
}

/// Text of up to 16 bytes, which with its length says all of it. Comparing two needs no pointer.
type Packed = [u64; 2];
/// Stands for longer text. UTF-8 has no such bytes.
const LONG: Packed = [u64::MAX; 2];

/// Marks a guess that needs no check.
const CERTAIN: u32 = 1 << 31;
const NO_GUESS: u32 = CERTAIN - 1;

#[derive(Clone, Copy)]
struct Slot {
    hash: u32,
    position: u32,
}

const EMPTY: Slot = Slot {
    hash: 0,
    position: NO_GUESS,
};

struct Index {
    hasher: RandomState,
    /// Probed linearly. A power of two long, and at most half full.
    slots: Vec<Slot>,
    /// For keys that are strings, by position.
    texts: Vec<Packed>,
    /// For each element of the batch, its key's hash, and then the guess at its position.
    guesses: Vec<u32>,
    /// For each element of the batch, if the keys are strings.
    batch_texts: Vec<Packed>,
    /// The position of a key that nearly every element has. While there is one, nothing is hashed.
    hot: Option<u32>,
    /// Whether any slot may be taken.
    is_used: bool,
}

#[inline(always)]
fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch reads nothing, so any address will do, and every x86-64 has SSE.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
    let _ = address;
}

fn as_text<K: 'static>(key: &K) -> Option<&String> {
    (key as &dyn Any).downcast_ref()
}

impl Index {
    #[inline(always)]
    fn hash_text(&self, text: &str) -> (u32, Packed) {
        let (bytes, len) = (text.as_bytes(), text.len());
        let word = |at: usize| {
            let four = bytes[at..].first_chunk().expect("the text is long enough");
            u64::from(u32::from_le_bytes(*four))
        };
        let packed = match len {
            4..=16 => {
                let step = (len >> 3) << 2;
                [
                    word(0) | word(step) << 32,
                    word(len - 4) | word(len - 4 - step) << 32,
                ]
            }
            0 => [0; 2],
            1..4 => {
                let three = [bytes[0], bytes[len / 2], bytes[len - 1], 0];
                [u32::from_le_bytes(three).into(), 0]
            }
            _ => return (self.hasher.hash_one(text) as u32, LONG),
        };
        // With equal packed bytes, equal hashes then mean equal lengths.
        let hash = self.hasher.hash_one((packed[0], packed[1])) as u32;
        (hash.wrapping_add(len as u32), packed)
    }

    #[inline]
    fn home(&self, hash: u32) -> usize {
        hash as usize & (self.slots.len() - 1)
    }

    /// The first slot from the hash's own that is empty or `matches`.
    #[inline]
    fn probe(&self, hash: u32, matches: impl Fn(Slot) -> bool) -> usize {
        let mut at = self.home(hash);
        while !matches(self.slots[at]) && self.slots[at].position != NO_GUESS {
            at = (at + 1) & (self.slots.len() - 1);
        }
        at
    }

    #[inline(never)]
    fn start_batch(&mut self, len: usize, is_text: bool) -> Vec<u32> {
        self.is_used = true;
        self.batch_texts.resize(
            if is_text && self.hot.is_none() {
                len
            } else {
                0
            },
            LONG,
        );
        let mut guesses = std::mem::take(&mut self.guesses);
        guesses.clear();
        guesses.resize(len, self.hot.unwrap_or(0));
        guesses
    }

    /// Turns the batch's hashes into guesses. The entries are `stride` bytes apart.
    #[inline(never)]
    fn guess(&mut self, guesses: &mut [u32], entries: *const u8, stride: usize) {
        let is_text = !self.batch_texts.is_empty();
        for guess in &mut *guesses {
            *guess = self.slots[self.probe(*guess, |slot| slot.hash == *guess)].position;
            let position = if *guess == NO_GUESS {
                0
            } else {
                *guess as usize
            };
            prefetch(entries.wrapping_add(position * stride));
            if is_text {
                prefetch(self.texts.as_ptr().wrapping_add(position));
            }
        }
        let last = guesses.last().copied().filter(|&last| last != NO_GUESS);
        let count = |last| guesses.iter().filter(|&&guess| guess == last).count();
        let len = guesses.len();
        self.hot = last.filter(|&last| len >= 64 && count(last) > len - len / 16);
        for (guess, text) in guesses.iter_mut().zip(&self.batch_texts) {
            let is_same = self.texts.get(*guess as usize) == Some(text) && *text != LONG;
            *guess |= if is_same { CERTAIN } else { 0 };
        }
    }

    /// The key's position. A new key gets `next`.
    #[inline(never)]
    fn find_or_insert(&mut self, hash: u32, is_key: &dyn Fn(usize) -> bool, next: usize) -> usize {
        self.reserve(next + 1);
        let is_key = |slot: Slot| slot.position != NO_GUESS && is_key(slot.position as usize);
        let at = self.probe(hash, |slot| slot.hash == hash && is_key(slot));
        if self.slots[at].position == NO_GUESS {
            self.slots[at] = Slot {
                hash,
                position: next as u32,
            };
        }
        self.slots[at].position as usize
    }

    #[inline(never)]
    fn find_or_insert_text(
        &mut self,
        text: &str,
        is_key: &dyn Fn(usize) -> bool,
        next: usize,
    ) -> usize {
        let (hash, packed) = self.hash_text(text);
        let position = self.find_or_insert(hash, is_key, next);
        self.texts.extend((position == next).then_some(packed));
        position
    }

    #[inline]
    fn reserve(&mut self, keys: usize) {
        if 2 * keys > self.slots.len() {
            self.grow(keys);
        }
    }

    #[inline(never)]
    fn grow(&mut self, keys: usize) {
        assert!(
            keys < NO_GUESS as usize,
            "a partition has under 2 billion keys"
        );
        let old = std::mem::replace(&mut self.slots, vec![EMPTY; (2 * keys).next_power_of_two()]);
        for slot in old.into_iter().filter(|slot| slot.position != NO_GUESS) {
            let at = self.probe(slot.hash, |_| false);
            self.slots[at] = slot;
        }
    }

    #[inline(never)]
    fn clear(&mut self) {
        if std::mem::take(&mut self.is_used) {
            self.slots.fill(EMPTY);
        }
        self.texts.clear();
        self.hot = None;
    }

    #[inline(never)]
    fn new() -> Index {
        Index {
            hasher: RandomState::default(),
            slots: vec![EMPTY; 16],
            texts: Vec::new(),
            guesses: Vec::new(),
            batch_texts: Vec::new(),
            hot: None,
            is_used: false,
        }
    }
}

impl<K: Eq + Hash + 'static, A> KeyTable<K, A> {
    pub fn new() -> Self {
        KeyTable {
            entries: Vec::new(),
            index: Index::new(),
        }
    }

    /// Has to come with any change to the keys in `entries`.
    pub fn forget_keys(&mut self) {
        self.index.clear();
    }

    /// The key's position, which for a new key is the end of `entries`.
    #[inline(never)]
    fn position(&mut self, key: &K) -> usize {
        let (entries, index) = (&self.entries, &mut self.index);
        let is_key = |at: usize| entries[at].0 == *key;
        match as_text(key) {
            Some(text) => index.find_or_insert_text(text, &is_key, entries.len()),
            None => index.find_or_insert(index.hasher.hash_one(key) as u32, &is_key, entries.len()),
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
        let is_text = TypeId::of::<K>() == TypeId::of::<String>();
        let mut guesses = index.start_batch(items.len(), is_text);
        if index.hot.is_none() {
            for (at, (item, hash)) in items.iter().zip(&mut guesses).enumerate() {
                match as_text(key_of(item)) {
                    Some(text) => (*hash, index.batch_texts[at]) = index.hash_text(text),
                    None => *hash = index.hasher.hash_one(key_of(item)) as u32,
                }
                prefetch(index.slots.as_ptr().wrapping_add(index.home(*hash)));
            }
            index.guess(
                &mut guesses,
                self.entries.as_ptr().cast(),
                size_of::<(K, A)>(),
            );
        }
        let mut wrong = 0;
        for (item, &guess) in items.drain(..).zip(&guesses) {
            let (key, value) = split(item);
            match self.entries.get_mut((guess & !CERTAIN) as usize) {
                Some(entry) if guess >= CERTAIN || entry.0 == key => update(&mut entry.1, value),
                _ => {
                    wrong += 1;
                    let position = self.position(&key);
                    match self.entries.get_mut(position) {
                        Some(entry) => update(&mut entry.1, value),
                        None => self.entries.push((key, start(value))),
                    }
                }
            }
        }
        self.index.hot = self.index.hot.filter(|_| wrong <= guesses.len() / 8);
        self.index.guesses = guesses;
    }
}
