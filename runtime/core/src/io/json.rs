//! JSON Lines.

use super::lines::{Lines, lines};
use super::read::{BadRow, TableSource};
use crate::batch::Elements;
use crate::engine::emitter::Outlet;
use crate::engine::operator::Splits;
use crate::row::RowShape;
use crate::schema::DataType;
use crate::{Element, Result, Row};
use std::cell::OnceCell;
use std::sync::{Arc, OnceLock};

/// Appends the element that a line holds.
pub(super) type Parse = fn(&str, &mut dyn Elements) -> serde_json::Result<()>;

pub(super) fn parse<T: Element>(line: &str, out: &mut dyn Elements) -> serde_json::Result<()> {
    out.typed_mut::<T>().push(serde_json::from_str(line)?);
    Ok(())
}

pub(super) struct JsonSplits {
    source: Arc<TableSource>,
    lines: Lines,
    /// For `Row`s: all the columns that any line has.
    shape: OnceLock<Result<RowShape>>,
}

impl JsonSplits {
    pub fn new(source: Arc<TableSource>, lines: Lines) -> JsonSplits {
        JsonSplits {
            source,
            lines,
            shape: OnceLock::new(),
        }
    }

    fn shape(&self) -> Result<&RowShape> {
        let look = |split| {
            let mut shape = RowShape::default();
            self.lines.read(split, None, |piece| {
                let rows =
                    lines(piece.text).filter_map(|line| serde_json::from_str::<Row>(line).ok());
                rows.for_each(|row| shape.observe(&row));
                Ok(())
            })?;
            Ok(shape)
        };
        let infer = || {
            Ok(self
                .lines
                .survey(look)?
                .into_iter()
                .fold(RowShape::default(), RowShape::merge))
        };
        self.shape.get_or_init(infer).as_ref().map_err(Clone::clone)
    }
}

impl Splits for JsonSplits {
    fn stamp(&self) -> u128 {
        self.lines.files.stamp
    }

    fn count(&self) -> usize {
        self.lines.splits.len()
    }

    fn data_type(&self) -> Option<DataType> {
        self.source
            .gives_rows()
            .then(|| self.shape().ok())
            .flatten()
            .map(RowShape::data_type)
    }

    fn text_bytes(&self) -> Option<u64> {
        self.source.gives_rows().then(|| self.lines.bytes())
    }

    fn read(&self, split: usize, out: Outlet<'_>) -> Result<()> {
        let shape = self.source.is_of_rows().then(|| self.shape()).transpose()?;
        let mut rows = self.source.rows(out);
        self.lines.read(split, None, |piece| {
            let first_line = OnceCell::new();
            for (line, index) in lines(piece.text)
                .zip(0..)
                .filter(|it| !it.0.trim_start().is_empty())
            {
                let read = |out: &mut dyn Elements| {
                    (self.source.readers.json)(line, out)?;
                    if let Some(shape) = shape {
                        shape.conform(out.typed_mut::<Row>().last_mut().expect("a row was read"));
                    }
                    Ok(())
                };
                rows.add(read, |error: serde_json::Error| {
                    let mut message = error.to_string();
                    let is_first = first_line.get_or_init(piece.first_line) == &Ok(1) && index == 0;
                    if is_first && (line.trim() == "[" || line.trim_start().starts_with("[{")) {
                        message =
                            "this is one JSON array, and JSON Lines has a value on each line; \
                                   `jq -c '.[]'` converts it"
                                .into();
                    }
                    Ok(BadRow {
                        file: self.lines.file(split).path.display().to_string(),
                        line: first_line.get_or_init(piece.first_line).clone()? + index,
                        column: line[..line.floor_char_boundary(error.column())]
                            .chars()
                            .count()
                            .to_string(),
                        error: message
                            .rsplit_once(" at line ")
                            .map_or(&*message, |it| it.0)
                            .into(),
                        text: line.into(),
                    })
                })?;
            }
            Ok(())
        })?;
        rows.finish();
        Ok(())
    }
}
