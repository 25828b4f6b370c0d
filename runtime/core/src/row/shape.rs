//! The columns of rows that each bring their own.

use super::{Row, Value};
use crate::schema::DataType;
use std::sync::Arc;

/// All the columns that some rows have, each with the widest type of its values.
#[derive(Default)]
pub(crate) struct RowShape {
    names: Arc<Vec<String>>,
    types: Vec<DataType>,
    positions: std::collections::HashMap<String, usize>,
}

impl RowShape {
    /// Rows nearly always have their columns in one order, so `likely` is tried first.
    fn position(&self, likely: usize, name: &str) -> Option<usize> {
        let is_there = self.names.get(likely).is_some_and(|it| it == name);
        (is_there.then_some(likely)).or_else(|| self.positions.get(name).copied())
    }

    fn add(&mut self, likely: usize, name: &str, data_type: DataType) {
        let index = self.position(likely, name).unwrap_or_else(|| {
            self.positions.insert(name.to_owned(), self.types.len());
            Arc::make_mut(&mut self.names).push(name.to_owned());
            self.types.push(DataType::Unknown);
            self.types.len() - 1
        });
        if let (DataType::Unknown, _) | (DataType::I64, DataType::F64) =
            (&self.types[index], &data_type)
        {
            self.types[index] = data_type;
        }
    }

    pub fn observe(&mut self, row: &Row) {
        for (index, (name, value)) in row.iter().enumerate() {
            self.add(
                index,
                name,
                match value {
                    Value::Bool(_) => DataType::Bool,
                    Value::Int(_) => DataType::I64,
                    Value::Float(_) => DataType::F64,
                    Value::Text(_) => DataType::Text,
                    _ => DataType::Unknown,
                },
            );
        }
    }

    pub fn merge(mut self, other: RowShape) -> RowShape {
        other
            .names
            .iter()
            .zip(other.types)
            .for_each(|(name, data_type)| self.add(0, name, data_type));
        self
    }

    pub fn data_type(&self) -> DataType {
        DataType::Struct(
            self.names
                .iter()
                .cloned()
                .zip(self.types.iter().cloned())
                .collect(),
        )
    }

    /// Gives the row every column, and makes whole numbers floats where others in the column are.
    pub fn conform(&self, row: &mut Row) {
        if row.names != self.names {
            let mut values = vec![Value::Null; self.types.len()];
            for (likely, (name, value)) in row.names.iter().zip(row.values.drain(..)).enumerate() {
                // A name that is not known came with a change to the file, after which it is read anew.
                if let Some(index) = self.position(likely, name) {
                    values[index] = value;
                }
            }
            *row = Row::of(self.names.clone(), values);
        }
        for (value, data_type) in row.values.iter_mut().zip(&self.types) {
            if let (&Value::Int(x), DataType::F64) = (&*value, data_type)
                && x.unsigned_abs() < 1 << 53
            {
                *value = Value::Float(x as f64);
            }
        }
    }
}
