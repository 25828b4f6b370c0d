//! The rows that wait in open windows, and the numbers of their keys.

use super::evaluate::Keys;
use crate::arrays::compact;
use beamcell::extension::sql::Op;
use datafusion::arrow::array::{Array, ArrayRef, RecordBatch, new_empty_array};
use datafusion::arrow::compute::interleave;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{HashMap, Result};
use std::sync::Arc;

/// A batch, and a row of it.
type Place = (usize, usize);

pub(super) struct Slots {
    types: Vec<DataType>,
    batches: Vec<Vec<ArrayRef>>,
    slots: Vec<Vec<Place>>,
    /// How many rows the batches have, and how many they had when they were last tidied.
    held: usize,
    kept: usize,
}

/// The rows of some slots, one slot after another.
pub(super) struct Gathered {
    pub arrays: Vec<ArrayRef>,
    pub lengths: Vec<usize>,
}

impl Gathered {
    /// For each row, its slot's position among those that have any.
    pub fn groups(&self) -> Vec<usize> {
        let lengths = self.lengths.iter().filter(|&&len| len > 0).enumerate();
        lengths
            .flat_map(|(group, &len)| std::iter::repeat_n(group, len))
            .collect()
    }
}

impl Slots {
    pub fn new(types: impl IntoIterator<Item = DataType>) -> Slots {
        Slots {
            types: types.into_iter().collect(),
            batches: Vec::new(),
            slots: Vec::new(),
            held: 0,
            kept: 0,
        }
    }

    fn at(&mut self, slot: u32) -> &mut Vec<Place> {
        if self.slots.len() <= slot as usize {
            self.slots.resize_with(slot as usize + 1, Vec::new);
        }
        &mut self.slots[slot as usize]
    }

    fn take(&mut self, slot: u32, keep: bool) -> Vec<Place> {
        match keep {
            true => self.at(slot).clone(),
            false => std::mem::take(self.at(slot)),
        }
    }

    /// Gives the rows of each `Fire`. Without `input`, the rows that are taken are another side's.
    pub fn apply(&mut self, ops: &[Op], input: Option<Vec<ArrayRef>>) -> Result<Gathered> {
        let batch = input.is_some().then_some(self.batches.len());
        self.batches.extend(input);
        let (mut row, mut fired) = (0, Vec::new());
        for &op in ops {
            match op {
                Op::Take(slot) => {
                    if let (Some(batch), Some(slot)) = (batch, slot) {
                        self.at(slot).push((batch, row));
                    }
                    row += usize::from(batch.is_some());
                }
                Op::Merge { from, into, keep } => {
                    let rows = self.take(from, keep);
                    self.at(into).extend(rows);
                }
                Op::Fire { slot, keep, .. } => fired.push(self.take(slot, keep)),
                Op::Clear(slot) => drop(self.take(slot, false)),
            }
        }
        // Even an empty batch takes room.
        self.held += batch.map_or(0, |_| row.max(64));
        self.gather(&fired)
    }

    fn gather(&self, slots: &[Vec<Place>]) -> Result<Gathered> {
        let places = slots.concat();
        let column = |(column, data_type)| {
            if places.is_empty() {
                return Ok(new_empty_array(data_type));
            }
            let all = self
                .batches
                .iter()
                .map(|batch: &Vec<ArrayRef>| &*batch[column as usize]);
            interleave(&all.collect::<Vec<&dyn Array>>(), &places)
        };
        Ok(Gathered {
            arrays: (0_u32..)
                .zip(&self.types)
                .map(column)
                .collect::<Result<_, _>>()?,
            lengths: slots.iter().map(Vec::len).collect(),
        })
    }

    /// Once the rows have doubled, keeps only those that still wait, as `shrink` makes them.
    pub fn tidy(&mut self, shrink: impl FnOnce(Gathered) -> Result<Gathered>) -> Result<()> {
        const FEW: usize = 1 << 15;
        if self.held < FEW + self.slots.len() + 2 * self.kept {
            return Ok(());
        }
        let Gathered { arrays, lengths } = shrink(self.gather(&self.slots)?)?;
        self.batches = vec![arrays.iter().map(compact).collect()];
        self.kept = 0;
        for (slot, len) in self.slots.iter_mut().zip(lengths) {
            *slot = (self.kept..self.kept + len).map(|row| (0, row)).collect();
            self.kept += len;
        }
        self.held = self.kept;
        Ok(())
    }
}

/// Numbers keys in the order in which they first come.
pub(super) struct KeyIds {
    keys: Keys,
    ids: HashMap<Arc<[u8]>, u32>,
    bytes: Vec<Arc<[u8]>>,
}

impl KeyIds {
    pub fn new(keys: Keys) -> KeyIds {
        KeyIds {
            keys,
            ids: HashMap::default(),
            bytes: Vec::new(),
        }
    }

    fn id(&mut self, key: &[u8]) -> u32 {
        self.ids.get(key).copied().unwrap_or_else(|| {
            let (key, id) = (Arc::<[u8]>::from(key), self.bytes.len() as u32);
            self.bytes.push(key.clone());
            self.ids.insert(key, id);
            id
        })
    }

    pub fn of(&mut self, batch: &RecordBatch) -> Result<Vec<u32>> {
        if self.keys.exprs.0.is_empty() {
            return Ok(vec![0; batch.num_rows()]);
        }
        let keys = self.keys.of(batch)?;
        Ok(keys.iter().map(|key| self.id(key.data())).collect())
    }

    /// Empty where there are no key columns.
    pub fn bytes(&self, id: u32) -> &[u8] {
        self.bytes.get(id as usize).map_or(&[], |it| it)
    }

    pub fn retain(&mut self, is_kept: &[bool]) {
        self.ids.clear();
        for (key, &is_kept) in std::mem::take(&mut self.bytes).iter().zip(is_kept) {
            if is_kept {
                self.id(key);
            }
        }
    }

    /// The columns of these keys.
    pub fn columns(&self, ids: &[u32]) -> Result<Vec<ArrayRef>> {
        if self.keys.exprs.0.is_empty() {
            return Ok(Vec::new());
        }
        let parser = self.keys.converter.parser();
        let rows = ids.iter().map(|&id| parser.parse(&self.bytes[id as usize]));
        Ok(self.keys.converter.convert_rows(rows)?)
    }
}
