//! A whole collection as columns, in parts that workers take one at a time.
//!
//! It is made on the first sort, search or overview, and kept while there is room in the memory budget.

use super::cells;
use super::selection::{Narrowing, Selection};
use crate::cache::{self, Cached, Charge};
use crate::columns::{Column, Columns};
use crate::engine::stage::{claim, map_in_parallel};
use crate::interactive::tabulate::{PART_ROWS, to_parts};
use crate::{Error, Result, options};
use parking_lot::Mutex;
use std::borrow::Borrow;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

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
    fn new(result: &Cached, rows: Range<usize>, columns: Columns) -> Result<Part> {
        let (start, len) = (rows.start, rows.len());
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
}

impl Borrow<Columns> for Part {
    fn borrow(&self) -> &Columns {
        &self.columns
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
        let keep = |rows, columns| Part::new(result, rows, columns);
        let parts = to_parts(result, result.data.len(), window_info, keep)?;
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
        map_in_parallel(workers(), self.parts.len(), |index| {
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
        let folded = map_in_parallel(workers(), workers().min(count), |_| {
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
