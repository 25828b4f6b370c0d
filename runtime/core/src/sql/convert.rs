//! The steps at a query's two ends: from elements to frames, and from frames to `Row`s.

use super::Frames;
use super::extension::{Import, Table};
use crate::batch::Batch;
use crate::coder::{Encoder, Flat};
use crate::columns::{Columns, columns, columns_as};
use crate::engine::emitter::Outlet;
use crate::engine::operator::{Nature, Operator, Order, ParDo};
use crate::schema::DataType;
use crate::windows::Stamps;
use crate::{Result, io};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

pub(super) struct ToFrames {
    data_type: DataType,
    is_observed: bool,
    columns: Vec<String>,
    frame_rows: usize,
    import: Import,
    /// A query on plain tables sees no timestamps.
    keeps_stamps: bool,
}

impl ToFrames {
    pub fn new(table: &Table, columns: Vec<String>, frame_rows: usize, import: Import) -> ToFrames {
        ToFrames {
            data_type: table.data_type.clone(),
            is_observed: table.is_observed,
            columns,
            frame_rows,
            import,
            keeps_stamps: !table.is_plain(),
        }
    }

    /// For elements of any type.
    fn columns_of(&self, encoded: Vec<u8>) -> Result<Columns> {
        match self.is_observed {
            true => columns_as(&[encoded], self.data_type.clone()),
            false => columns(&[encoded], &self.data_type),
        }
    }
}

impl ParDo for ToFrames {
    fn start(self: Arc<Self>) -> Result<Box<dyn Operator>> {
        let flat = Flat::new(&self.data_type, &self.columns);
        Ok(Box::new(Gathering {
            encoder: flat.map_or_else(Encoder::default, Encoder::flat),
            step: self,
            rows: 0,
            stamps: Stamps::default(),
        }))
    }
}

struct Gathering {
    step: Arc<ToFrames>,
    encoder: Encoder,
    rows: usize,
    stamps: Stamps,
}

impl Gathering {
    fn flush(&mut self, out: &mut Outlet<'_>) -> Result<()> {
        if self.rows == 0 {
            return Ok(());
        }
        let columns = match self.encoder.as_flat() {
            Some(flat) => flat.take(),
            None => (self.step).columns_of(std::mem::take(&mut self.encoder).into_bytes())?,
        };
        *out.batch = Frames::batch((self.step.import)(columns, std::mem::take(&mut self.rows))?);
        out.batch.stamps = std::mem::take(&mut self.stamps);
        out.send();
        Ok(())
    }
}

impl Operator for Gathering {
    fn process(&mut self, input: &mut Batch, mut out: Outlet<'_>) -> Result<()> {
        if self.rows + input.len() > self.step.frame_rows {
            self.flush(&mut out)?;
        }
        let mut encoded = self.encoder.put_all(&*input.elements, 0..input.len());
        if encoded.is_err() && self.encoder.as_flat().is_some() {
            // The elements are not as flat as their type said.
            self.flush(&mut out)?;
            self.encoder = Encoder::default();
            encoded = self.encoder.put_all(&*input.elements, 0..input.len());
        }
        // A type that was found from its values may be several.
        if !self.step.is_observed {
            self.encoder.trust_names();
        }
        if self.step.keeps_stamps {
            self.stamps.extend(self.rows, &input.stamps, 0..input.len());
        }
        self.rows += input.len();
        encoded
    }

    fn finish_bundle(&mut self, mut out: Outlet<'_>) -> Result<()> {
        self.flush(&mut out)
    }
}

/// Holds the result's columns.
pub(super) struct ToRows(pub DataType);

impl ParDo for ToRows {
    fn start(self: Arc<Self>) -> Result<Box<dyn Operator>> {
        Ok(Box::new(Converting { sent: 0 }))
    }

    fn nature(&self) -> Nature {
        Nature {
            is_conversion: true,
            ..Nature::default()
        }
    }

    fn columns(&self) -> Option<DataType> {
        Some(self.0.clone())
    }
}

struct Converting {
    /// In this bundle.
    sent: usize,
}

impl Operator for Converting {
    fn start_bundle(&mut self, _: Order) -> Result<()> {
        self.sent = 0;
        Ok(())
    }

    fn process(&mut self, input: &mut Batch, mut out: Outlet<'_>) -> Result<()> {
        // The rows that no table will show are only counted.
        if let Some(step) = out.downstream.planned(out.step) {
            let wanted = step
                .rows_wanted()
                .saturating_sub(self.sent)
                .min(input.len());
            step.rows.fetch_add((input.len() - wanted) as u64, Relaxed);
            input.truncate(wanted);
            self.sent += wanted;
        }
        for (_, frame) in &Frames::of(&*input.elements).0 {
            let (columns, elements) = (frame.columns()?, &mut *out.batch.elements);
            io::decode_rows(&columns, frame.rows(), elements, &mut |_, error| Err(error))?;
        }
        out.send_in_place_of(input);
        Ok(())
    }
}
