//! A whole collection as columns, in parts that workers take one at a time.
//!
//! It is made on the first sort, search or overview, and kept while there is room in the memory budget.

use super::cells;
use super::selection::{Narrowing, Selection};
use crate::cache::{self, Cached, Charge};
use crate::columns::{Column, Columns};
use crate::engine::stage::{claim, in_parallel};
use crate::interactive::tabulate::to_columns;
use crate::{Error, Result, options};
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

const PART_ROWS: usize = 1 << 16;
/// One part of this many bytes is made whatever the budget.
const SMALL: usize = 32 << 20;
/// How many sorts and searches are remembered, for the viewers that page through them.
const SELECTIONS: usize = 4;

pub(super) struct Sheet {
    /// At least one. All have the same columns.
    pub parts: Vec<Part>,
    selections: Mutex<Vec<(Narrowing, Arc<Selection>)>>,
}

pub(super) struct Part {
    /// The position of its first row in the sheet.
    pub start: usize,
    pub len: usize,
    pub columns: Columns,
    _charge: Charge,
}

fn too_large() -> Error {
    Error::Invalid(
        "the collection is too large to sort, search or summarize within the memory budget, \
         which `ib::options().memory_budget(..)` sets"
            .into(),
    )
}

impl Part {
    fn new(result: &Cached, start: usize, len: usize, window_info: bool) -> Result<Part> {
        let columns = to_columns(result, start..start + len, window_info)?;
        // The selections take a byte a row each.
        let bytes = columns.iter().map(|it| cells::bytes(&it.1)).sum::<usize>() + len * SELECTIONS;
        if !cache::make_room(bytes as u64) && (result.data.len() > PART_ROWS || bytes > SMALL) {
            return Err(too_large());
        }
        Ok(Part {
            start,
            len,
            columns,
            _charge: Charge::of_memory(bytes as u64),
        })
    }

    fn is_like(&self, other: &Part) -> bool {
        let same = |(a, b): (&(String, Column), &(String, Column))| {
            a.0 == b.0 && a.1.data_type == b.1.data_type
        };
        self.columns.len() == other.columns.len()
            && self.columns.iter().zip(&other.columns).all(same)
    }
}

impl Sheet {
    /// Of the elements that the result holds.
    pub fn of(result: &Cached, window_info: bool) -> Result<Arc<Sheet>> {
        let kept = cache::derived::<Mutex<[Option<Arc<Sheet>>; 2]>>(&result.data);
        let sheet = &mut kept.lock()[usize::from(window_info)];
        match sheet {
            Some(sheet) => Ok(sheet.clone()),
            None => Ok(sheet.insert(Sheet::new(result, window_info)?).clone()),
        }
    }

    fn new(result: &Cached, window_info: bool) -> Result<Arc<Sheet>> {
        // Before anything is read from disk, or sent there to make room.
        if result.data.bytes() > options::settings().memory_budget.max(SMALL as u64) {
            return Err(too_large());
        }
        let rows = result.data.len();
        let mut parts = map_in_parallel(rows.div_ceil(PART_ROWS).max(1), |index| {
            let start = index * PART_ROWS;
            Part::new(result, start, PART_ROWS.min(rows - start), window_info)
        })?;
        // The type of JSON, for one, shows only in all its values together.
        if !parts.iter().all(|part| part.is_like(&parts[0])) {
            parts.clear();
            parts.push(Part::new(result, 0, rows, window_info)?);
        }
        let selections = Mutex::default();
        Ok(Arc::new(Sheet { parts, selections }))
    }

    /// For the columns' names and types.
    pub fn header(&self) -> &Columns {
        &self.parts[0].columns
    }

    pub fn position(&self, name: &str) -> Result<usize> {
        let position = self.header().iter().position(|column| column.0 == name);
        position.ok_or_else(|| Error::Invalid(format!("there is no column `{name}`")))
    }

    /// The column of the part that has the row, and the row's place in that.
    #[inline]
    pub fn cell(&self, column: usize, row: usize) -> (&Column, usize) {
        let part = &self.parts[(row / PART_ROWS).min(self.parts.len() - 1)];
        (&part.columns[column].1, row - part.start)
    }

    pub fn select(&self, narrowing: &Narrowing) -> Result<Arc<Selection>> {
        let selections = self.selections.lock();
        if let Some(known) = selections.iter().find(|it| it.0 == *narrowing) {
            return Ok(known.1.clone());
        }
        drop(selections);
        let selection = Arc::new(Selection::new(self, narrowing)?);
        let mut selections = self.selections.lock();
        selections.insert(0, (narrowing.clone(), selection.clone()));
        selections.truncate(SELECTIONS);
        Ok(selection)
    }

    /// What `work` gives for each part, with its position.
    pub fn map<T: Send>(&self, work: impl Fn(usize, &Part) -> T + Sync) -> Vec<T> {
        map_in_parallel(self.parts.len(), |index| {
            Ok(work(index, &self.parts[index]))
        })
        .expect("the work cannot fail")
    }

    /// Each worker's state after it has been through its share of the parts, in their order.
    pub fn fold<T: Send>(
        &self,
        start: impl Fn() -> T + Sync,
        work: impl Fn(&mut T, usize, &Part) + Sync,
    ) -> Vec<T> {
        let (next, count) = (AtomicUsize::new(0), self.parts.len());
        let folded = map_in_parallel(workers().min(count), |_| {
            let mut state = start();
            while let Some(index) = claim(&next, count) {
                work(&mut state, index, &self.parts[index]);
            }
            Ok(state)
        });
        folded.expect("the work cannot fail")
    }
}

fn workers() -> usize {
    options::read(|it| it.workers)
}

fn map_in_parallel<T: Send>(
    count: usize,
    work: impl Fn(usize) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let done: Vec<Mutex<Option<T>>> = (0..count).map(|_| Mutex::new(None)).collect();
    each_in_parallel(count, &|index| {
        *done[index].lock() = Some(work(index)?);
        Ok(())
    })?;
    Ok(done.into_iter().filter_map(Mutex::into_inner).collect())
}

fn each_in_parallel(count: usize, work: &(dyn Fn(usize) -> Result<()> + Sync)) -> Result<()> {
    let next = AtomicUsize::new(0);
    in_parallel(workers().min(count), || {
        std::iter::from_fn(|| claim(&next, count)).try_for_each(work)
    })
}
