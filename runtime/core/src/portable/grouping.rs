//! The two halves of a grouping, on either side of the runner's `GroupByKey`.
//!
//! Where a window has one pane, workers combine before the shuffle, whether or not the runner would lift
//! a combiner, and the runner groups buckets of keys. Otherwise it has to see each element and key.
//! A key's bytes are what its `Hash` writes, so keys that are equal meet however they serialize.

use super::datum::decode_all;
use super::task::{Task, each_batch, each_datum, starting};
use super::{Datum, pack, state::key_bytes, unpack};
use crate::batch::{Batch, Elements};
use crate::coder::{Decoder, Encoder, Reader};
use crate::engine::emitter::Outlet;
use crate::engine::marks::{Marking, ONLY_PANE};
use crate::engine::operator::Operator;
use crate::engine::shuffle::{Grouping, Table};
use crate::windows::Stamps;
use crate::windows::firing::Op;
use crate::windows::shape::Shape;
use crate::{Context, Error, Interval, Pane, Result, Timestamp, TimestampCombiner};
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use xxhash_rust::xxh3::xxh3_64;

const BUCKETS: u64 = 4096;
/// A worker hands its table on at this many keys, or bytes of accumulators that grow.
const MOST_KEYS: usize = 1 << 20;
const MOST_BYTES: usize = 64 << 20;

/// Whether the runner has to tell each key from all others, to merge windows, count or stamp.
pub(crate) fn keeps_keys_apart(input: &Shape) -> bool {
    input.has_many_panes()
        || input.window.merges()
        || input.window.combiner != TimestampCombiner::EndOfWindow
}

pub(crate) fn bucket(key: &[u8], buckets: u64) -> Vec<u8> {
    ((xxh3_64(key) % buckets) as u16).to_be_bytes().to_vec()
}

/// A pane's context as the embedded engine has it, from the runner's and from its elements' times.
pub(crate) fn fired(mut context: Context, input: &Shape, times: Vec<Timestamp>) -> Context {
    let (window, combiner) = (context.window, input.window.combiner);
    if combiner == TimestampCombiner::EndOfWindow || !input.is_stream {
        let times = times
            .into_iter()
            .filter(|_| combiner != TimestampCombiner::EndOfWindow);
        let times = times.map(|time| input.window.output_time(time, window));
        context.timestamp = times
            .reduce(|a, b| combiner.combine(a, b))
            .unwrap_or(window.max_timestamp());
    }
    if !input.is_stream && !input.has_many_panes() {
        context.pane = ONLY_PANE;
    }
    context
}

/// An on-time pane may then have no element, so its key has to be read from the runner's.
fn has_empty_panes(input: &Shape) -> bool {
    input.has_many_panes() && !input.window.accumulates
}

/// An empty list of keys with their accumulators.
pub(super) fn entries_of(table: &mut dyn Table) -> Box<dyn Elements> {
    table.take_part(None, 0).expect("any number is enough")
}

fn take_entries(table: &mut dyn Table) -> (Vec<Vec<u8>>, Box<dyn Elements>) {
    let key = |entry| key_bytes(|hasher| table.hash_key(entry, hasher));
    ((0..table.len()).map(key).collect(), entries_of(table))
}

pub(super) fn before(grouping: Arc<dyn Grouping>, input: Shape) -> Task {
    if keeps_keys_apart(&input) {
        return one_by_one(grouping, input);
    }
    starting(move || {
        Ok(Lifted {
            table: grouping.clone().table(),
            grouping: grouping.clone(),
            marking: Marking {
                window: input.window.clone(),
                is_sliced: false,
            },
            bytes: 0,
        })
    })
}

struct Lifted {
    grouping: Arc<dyn Grouping>,
    table: Box<dyn Table>,
    marking: Marking,
    bytes: usize,
}

impl Operator for Lifted {
    fn process(&mut self, input: &mut Batch, out: Outlet<'_>) -> Result<()> {
        if self.grouping.grows() {
            self.bytes += input.elements.bytes(false);
        }
        if self.marking.is_needed() {
            let marks = &mut self.table.index().batch_marks;
            self.marking.mark(&input.stamps, input.len(), marks);
        }
        self.table.add(&mut *input.elements, true);
        match self.table.len() >= MOST_KEYS || self.bytes >= MOST_BYTES {
            true => self.finish_bundle(out),
            false => Ok(()),
        }
    }

    fn finish_bundle(&mut self, mut out: Outlet<'_>) -> Result<()> {
        let mut table = std::mem::replace(&mut self.table, self.grouping.clone().table());
        let (keys, entries) = take_entries(&mut *table);
        let mut buckets = BTreeMap::<_, Encoder>::new();
        for (entry, key) in keys.iter().enumerate() {
            let mark = table.index().marks.get(entry);
            let place = (
                mark.map_or(Interval::GLOBAL, |it| it.span),
                bucket(key, BUCKETS),
            );
            entries.encode(entry..entry + 1, buckets.entry(place).or_default())?;
        }
        for ((window, key), entries) in buckets {
            out.emit_datum(end_of(window), Datum::Pair(key, entries.into_bytes()));
        }
        self.bytes = 0;
        out.send();
        Ok(())
    }
}

fn end_of(window: Interval) -> Context {
    Context {
        timestamp: window.max_timestamp(),
        window,
        pane: Pane::default(),
    }
}

/// Makes sure that a grouping with no key fires, even if it has no input.
pub(super) fn seed(input: &Shape) -> Datum {
    let key = key_bytes(|_| {});
    match keeps_keys_apart(input) {
        true => Datum::Pair(key, Vec::new()),
        false => Datum::Pair(bucket(&key, BUCKETS), Vec::new()),
    }
}

/// Each value is an entry, packed with its element's timestamp.
fn one_by_one(grouping: Arc<dyn Grouping>, shape: Shape) -> Task {
    each_batch(move || {
        let (mut table, mut spellings, shape) =
            (grouping.clone().table(), HashMap::new(), shape.clone());
        Ok(move |input: &mut Batch, out: &mut Outlet<'_>| {
            table.add(&mut *input.elements, false);
            let (keys, elements) = take_entries(&mut *table);
            let stamps = std::mem::take(&mut input.stamps);
            let entries = Batch { elements, stamps };
            for (row, mut key) in keys.into_iter().enumerate() {
                if has_empty_panes(&shape) {
                    let mut entry = Encoder::default();
                    entries.elements.encode(row..row + 1, &mut entry)?;
                    key = one_spelling(&mut spellings, key, first_of(entry.bytes())?)?;
                }
                let mut context = entries.stamps.context(row);
                context.timestamp = shape.window.output_time(context.timestamp, context.window);
                out.emit_datum(context, Datum::Pair(key, pack(&entries, row..row + 1)?));
            }
            Ok(())
        })
    })
}

/// The first value of an encoded pair.
fn first_of(pair: &[u8]) -> Result<&[u8]> {
    let mut reader = Reader(pair);
    reader.next()?;
    let (start, token) = (reader.0, reader.next()?);
    reader.skip(token)?;
    Ok(&start[..start.len() - reader.0.len()])
}

fn one_spelling(
    seen: &mut HashMap<Vec<u8>, Vec<u8>>,
    hashed: Vec<u8>,
    serialized: &[u8],
) -> Result<Vec<u8>> {
    if seen.len() >= MOST_KEYS / 16 {
        seen.clear();
    }
    match seen.entry(hashed).or_insert_with(|| serialized.to_vec()) {
        first if first == serialized => Ok(first.clone()),
        _ => Err(Error::Step(
            "two keys hash alike but serialize differently; under early or late triggers on a \
             runner, map keys to one spelling first"
                .into(),
        )),
    }
}

pub(super) fn after(grouping: Arc<dyn Grouping>, input: Shape) -> Task {
    each_datum(move || {
        let (grouping, input) = (grouping.clone(), input.clone());
        let is_stamped = !input.is_plain() || keeps_keys_apart(&input);
        Ok(
            move |key: Vec<u8>, values: Vec<Vec<u8>>, context, out: &mut Outlet<'_>| {
                let mut table = grouping.clone().table();
                let (mut entries, mut times) = (Batch::new(entries_of(&mut *table)), Vec::new());
                for value in values.iter().filter(|it| !it.is_empty()) {
                    match keeps_keys_apart(&input) {
                        true => unpack(value, Stamps::NONE.context(0), &mut entries)?,
                        false => decode_all(value, &mut *entries.elements)?,
                    }
                    times.append(&mut entries.stamps.times);
                    table.merge(&mut *entries.elements);
                }
                let context = fired(context, &input, times);
                let mut batch = Batch::new(match table.len() {
                    0 if grouping.is_global() || has_empty_panes(&input) => {
                        if !grouping.is_global() {
                            table.decode_key(&mut Decoder::new(&key))?;
                        }
                        let (key, slot, keep) = (0, 0, false);
                        table.apply(&[Op::Fire { key, slot, keep }], None).0
                    }
                    2.. if keeps_keys_apart(&input) => {
                        return Err(Error::Step(
                        "two keys that are not equal hash alike; in sessions or under triggers on \
                         a runner, a key's `Hash` has to cover all that its `Eq` does"
                            .into(),
                    ));
                    }
                    _ => table.extract(),
                });
                for row in (0..batch.len()).filter(|_| is_stamped) {
                    batch.stamps.push(row, context);
                }
                out.batch.append(&mut batch);
                if out.batch.len() >= out.limit {
                    out.send();
                }
                Ok(())
            },
        )
    })
}
