//! Computed collections, by lineage, within a budget of memory and then of disk.

mod derived;
mod spill;
mod stored;

pub(crate) use derived::derived;
pub use spill::refuse_spill;
pub(crate) use spill::{SpillFile, Spilled, over_budget, refuse_lossy};
pub(crate) use stored::{Stored, StoredBuilder};

use crate::graph::lineage::Lineage;
use crate::options;
use parking_lot::Mutex;
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

/// What is known of a collection.
#[derive(Clone)]
pub(crate) struct Cached {
    pub rows: u64,
    /// Whether `rows` is only a lower bound. Such a result is never cached.
    pub cut_short: bool,
    /// Its first elements: all, some or none.
    pub data: Arc<Stored>,
    pub tallies: crate::metrics::Tallies,
    /// For `Row`s, where the source knows them.
    pub columns: Option<crate::schema::DataType>,
    /// Whether `data` is its last elements rather than its first.
    pub is_latest: bool,
    pub stream: Option<Arc<StreamState>>,
}

/// How far a recorded stream was read.
#[derive(Clone)]
pub(crate) struct StreamState {
    /// Why the run stopped, or that it goes on.
    pub status: String,
    /// Such as when the recording was made.
    pub notes: Vec<String>,
    /// The rows after this many are of windows that were still open.
    pub complete_rows: u64,
}

impl Cached {
    pub fn new(rows: u64, data: Arc<Stored>) -> Cached {
        Cached {
            rows,
            cut_short: false,
            data,
            tallies: Default::default(),
            columns: None,
            is_latest: false,
            stream: None,
        }
    }

    pub fn is_whole(&self) -> bool {
        self.data.len() as u64 == self.rows
    }
}

struct Entry {
    files: u128,
    cached: Cached,
    used: Instant,
    /// When a run last had to read it from disk.
    missed: Option<Instant>,
}

/// By the steps that lead to the collection, so that new input replaces the old result.
static ENTRIES: Mutex<BTreeMap<u128, Entry>> = Mutex::new(BTreeMap::new());
static MEMORY: AtomicU64 = AtomicU64::new(0);
static DISK: AtomicU64 = AtomicU64::new(0);

/// Bytes that count against a budget until this is dropped.
pub(crate) struct Charge(&'static AtomicU64, u64);

impl Charge {
    pub fn of_memory(bytes: u64) -> Charge {
        Charge::new(&MEMORY, bytes)
    }

    pub fn bytes(&self) -> u64 {
        self.1
    }

    fn new(account: &'static AtomicU64, bytes: u64) -> Charge {
        account.fetch_add(bytes, Relaxed);
        Charge(account, bytes)
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.0.fetch_sub(self.1, Relaxed);
    }
}

/// The bytes held in memory and on disk.
pub(crate) fn usage() -> (u64, u64) {
    (MEMORY.load(Relaxed), DISK.load(Relaxed))
}

pub(crate) fn get(lineage: Lineage) -> Option<Cached> {
    ENTRIES.lock().get_mut(&lineage.steps)?.used = Instant::now();
    peek(lineage)
}

/// Like [`get`], but it does not count as a use.
pub(crate) fn peek(lineage: Lineage) -> Option<Cached> {
    let entries = ENTRIES.lock();
    let entry = entries.get(&lineage.steps)?;
    (entry.files == lineage.files).then(|| entry.cached.clone())
}

pub(crate) fn put(lineage: Lineage, cached: Cached) {
    let entry = Entry {
        files: lineage.files,
        cached,
        used: Instant::now(),
        missed: None,
    };
    let _dropped_outside_the_lock = ENTRIES.lock().insert(lineage.steps, entry);
}

/// For a run that is about to read an entry's `data`: the same, brought back to memory if it is worth that.
///
/// It displaces only what has lain unused since it was last read from disk. So collections that are used
/// in turn, and do not all fit, never trade places.
pub(crate) fn for_reading(lineage: Lineage, data: &Arc<Stored>) -> Arc<Stored> {
    let is_same = |entry: &&mut Entry| Arc::ptr_eq(&entry.cached.data, data);
    let is_worth_it = || {
        let mut entries = ENTRIES.lock();
        let entry = entries.get_mut(&lineage.steps).filter(is_same)?;
        let missed = entry.missed.replace(Instant::now());
        let unused = entries.values().filter(|it| Some(it.used) < missed);
        let spare: u64 = unused.map(|it| it.cached.data.memory()).sum();
        // The run's groupings need room too.
        let fits = data.weight() <= options::read(|it| it.memory_budget) / 4;
        Some(fits && has_room(data.weight().saturating_sub(spare)))
    };
    let loaded = (data.is_on_disk() && is_worth_it() == Some(true) && make_room(data.weight()))
        .then(|| data.loaded());
    // The run meets any failure again, and reports it.
    let Some(Ok(loaded)) = loaded.map(|it| it.map(Arc::new)) else {
        return data.clone();
    };
    if let Some(entry) = ENTRIES.lock().get_mut(&lineage.steps).filter(is_same) {
        (entry.cached.data, entry.missed) = (loaded.clone(), None);
    }
    loaded
}

/// Drops every entry that is neither among `lineages` nor a part of one of those.
pub(crate) fn retain(lineages: &HashSet<u128>) {
    let owners: HashSet<u128> = lineages.iter().copied().map(Lineage::owner).collect();
    let mut entries = ENTRIES.lock();
    let gone = entries.extract_if(.., |&steps, _| !owners.contains(&Lineage::owner(steps)));
    let gone: Vec<_> = gone.collect();
    drop(entries);
    drop(gone);
    derived::drop_orphans();
}

/// Takes the entry that was used longest ago, of those that `holds` and that no run is reading.
fn take_oldest(holds: impl Fn(&Stored) -> bool) -> Option<(u128, Entry)> {
    let mut entries = ENTRIES.lock();
    let idle = |data: &Arc<Stored>| Arc::strong_count(data) == 1 && holds(data);
    let candidates = entries.iter().filter(|(_, entry)| idle(&entry.cached.data));
    let (&steps, _) = candidates.min_by_key(|(_, entry)| entry.used)?;
    entries.remove_entry(&steps)
}

pub(crate) fn has_room(bytes: u64) -> bool {
    // The rest is for what is not counted: spare capacity, batches in flight, and a partition that
    // is being finished.
    let budget = options::read(|it| it.memory_budget) / 2;
    MEMORY.load(Relaxed) + bytes <= budget
}

/// Moves entries to disk, or drops them, until `bytes` more fit in memory. Says whether they do.
pub(crate) fn make_room(bytes: u64) -> bool {
    let fits = || has_room(bytes);
    // An entry's memory is free only once it is written, so each worker would move one more.
    static EVICTING: Mutex<()> = Mutex::new(());
    let _one_at_a_time = (!fits()).then(|| EVICTING.lock());
    while !fits() && derived::drop_oldest() {}
    while !fits()
        && let Some((steps, mut entry)) = take_oldest(|data| data.memory() > 0)
    {
        if let Ok(spilled) = entry.cached.data.spilled() {
            entry.cached.data = Arc::new(spilled);
            ENTRIES.lock().entry(steps).or_insert(entry);
        }
    }
    trim_disk();
    fits()
}

/// Drops entries from disk until it is within its budget. Says whether it is.
fn trim_disk() -> bool {
    let budget = options::read(|it| it.disk_budget);
    let fits = || DISK.load(Relaxed) <= budget;
    while !fits() && take_oldest(Stored::is_on_disk).is_some() {}
    fits()
}
