//! The half of a [`KeyTable`](super::key_table::KeyTable) that does not know the type of its keys.

use crate::TimestampCombiner;
use crate::engine::marks::Mark;
use foldhash::fast::RandomState;
use std::hash::BuildHasher;

/// Text of up to 16 bytes, which with its length says all of it. Comparing two needs no pointer.
type Packed = [u64; 2];
/// Stands for longer text. UTF-8 has no such bytes.
const LONG: Packed = [u64::MAX; 2];

/// Marks a guess that needs no check.
pub(super) const CERTAIN: u32 = 1 << 31;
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

pub(crate) struct Index {
    pub(super) hasher: RandomState,
    /// Probed linearly. A power of two long, and at most half full.
    slots: Vec<Slot>,
    /// Whether any slot may be taken.
    is_used: bool,
    /// By position, if the keys are strings.
    texts: Vec<Packed>,
    /// By position, in windows. A mark's tag is then a part of the key.
    pub marks: Vec<Mark>,
    pub combiner: TimestampCombiner,
    /// For each element of the batch, its key's hash, and then the guess at its position.
    guesses: Vec<u32>,
    batch_texts: Vec<Packed>,
    /// Set before each batch, in windows.
    pub batch_marks: Vec<Mark>,
    /// The position of a key that nearly every element has. While there is one, nothing is hashed.
    hot: Option<u32>,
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

impl Index {
    /// About how much the index adds to each entry.
    pub const BYTES_PER_KEY: usize = 40;

    #[inline(never)]
    pub(super) fn new() -> Index {
        Index {
            hasher: RandomState::default(),
            slots: vec![EMPTY; 16],
            is_used: false,
            texts: Vec::new(),
            marks: Vec::new(),
            combiner: TimestampCombiner::default(),
            guesses: Vec::new(),
            batch_texts: Vec::new(),
            batch_marks: Vec::new(),
            hot: None,
        }
    }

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
            1..4 => [
                u32::from_le_bytes([bytes[0], bytes[len / 2], bytes[len - 1], 0]).into(),
                0,
            ],
            _ => return (self.hasher.hash_one(text) as u32, LONG),
        };
        // With equal packed bytes, equal hashes then mean equal lengths.
        let hash = self.hasher.hash_one((packed[0], packed[1])) as u32;
        (hash.wrapping_add(len as u32), packed)
    }

    /// Notes the key of the batch's element `row`, and gives its hash.
    #[inline(always)]
    pub(super) fn note_text(&mut self, row: usize, text: &str) -> u32 {
        let (hash, packed) = self.hash_text(text);
        self.batch_texts[row] = packed;
        hash
    }

    #[inline]
    fn hash_tag(&self, mark: &Mark) -> u32 {
        self.hasher.hash_one(mark.tag) as u32
    }

    #[inline]
    fn home(&self, hash: u32) -> usize {
        hash as usize & (self.slots.len() - 1)
    }

    #[inline]
    pub(super) fn prefetch_slot(&self, hash: u32) {
        prefetch(self.slots.as_ptr().wrapping_add(self.home(hash)));
    }

    #[inline]
    pub(super) fn is_hot(&self) -> bool {
        self.hot.is_some()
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

    /// Gives the guesses if a key is hot, and otherwise the hashes of the tags.
    #[inline(never)]
    pub(super) fn start_batch(&mut self, len: usize, is_text: bool) -> Vec<u32> {
        let has_tag = |&hot: &u32| {
            self.batch_marks
                .iter()
                .all(|it| it.tag == self.marks[hot as usize].tag)
        };
        self.hot = self.hot.filter(has_tag);
        self.batch_texts
            .resize(if is_text && !self.is_hot() { len } else { 0 }, LONG);
        let mut guesses = std::mem::take(&mut self.guesses);
        guesses.clear();
        if !self.is_hot() {
            guesses.extend(self.batch_marks.iter().map(|mark| self.hash_tag(mark)));
        }
        guesses.resize(len, self.hot.unwrap_or(0));
        guesses
    }

    /// Turns the batch's hashes into guesses. The entries are `stride` bytes apart.
    #[inline(never)]
    pub(super) fn guess(&mut self, guesses: &mut [u32], entries: *const u8, stride: usize) {
        let (is_text, is_marked) = (!self.batch_texts.is_empty(), !self.batch_marks.is_empty());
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
            if is_marked {
                prefetch(self.marks.as_ptr().wrapping_add(position));
            }
        }
        for (guess, mark) in guesses.iter_mut().zip(&self.batch_marks) {
            if self
                .marks
                .get(*guess as usize)
                .is_none_or(|own| own.tag != mark.tag)
            {
                *guess = NO_GUESS;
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

    /// Takes the position of each element, and how many of the guesses were wrong.
    #[inline(never)]
    pub(super) fn finish_batch(&mut self, positions: Vec<u32>, wrong: usize) {
        for (mark, position) in self.batch_marks.drain(..).zip(&positions) {
            self.marks[(position & !CERTAIN) as usize].add(&mark, self.combiner);
        }
        self.hot = self.hot.filter(|_| wrong <= positions.len() / 8);
        self.guesses = positions;
    }

    /// The position of the key of the batch's element `row`. A new key gets `next`.
    #[inline(never)]
    pub(super) fn find_or_insert(
        &mut self,
        hash: u32,
        row: usize,
        is_key: &dyn Fn(usize) -> bool,
        next: usize,
    ) -> usize {
        if 2 * (next + 1) > self.slots.len() {
            self.grow();
        }
        let mark = self.batch_marks.get(row);
        let hash = hash.wrapping_add(mark.map_or(0, |mark| self.hash_tag(mark)));
        let is_key =
            |at: usize| mark.is_none_or(|mark| mark.tag == self.marks[at].tag) && is_key(at);
        let at = self.probe(hash, |it| {
            it.hash == hash && it.position != NO_GUESS && is_key(it.position as usize)
        });
        if self.slots[at].position == NO_GUESS {
            self.slots[at] = Slot {
                hash,
                position: next as u32,
            };
            self.marks.extend(mark);
            self.is_used = true;
        }
        self.slots[at].position as usize
    }

    #[inline(never)]
    pub(super) fn find_or_insert_text(
        &mut self,
        text: &str,
        row: usize,
        is_key: &dyn Fn(usize) -> bool,
        next: usize,
    ) -> usize {
        let (hash, packed) = self.hash_text(text);
        let position = self.find_or_insert(hash, row, is_key, next);
        self.texts.extend((position == next).then_some(packed));
        position
    }

    #[cold]
    fn grow(&mut self) {
        assert!(
            self.slots.len() < 1 << 31,
            "a partition has under a billion keys"
        );
        // While it is small, growing in fewer steps costs no memory to speak of.
        let len = self.slots.len() * if self.slots.len() < 1 << 15 { 4 } else { 2 };
        let old = std::mem::replace(&mut self.slots, vec![EMPTY; len]);
        for slot in old.into_iter().filter(|slot| slot.position != NO_GUESS) {
            let at = self.probe(slot.hash, |_| false);
            self.slots[at] = slot;
        }
    }

    /// Forgets the keys. The marks stay, for whoever took the entries.
    #[inline(never)]
    pub(super) fn clear(&mut self) {
        if std::mem::take(&mut self.is_used) {
            self.slots.fill(EMPTY);
        }
        self.texts.clear();
        self.hot = None;
    }
}
