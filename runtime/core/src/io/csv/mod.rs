//! CSV files as a source.

mod cells;
mod dialect;
mod infer;
mod records;
pub(super) mod write;

use super::lines::{Lines, not_utf8, read_lines};
use super::read::{BadRow, TableSource, match_columns, plain_name};
use super::spelling::{self, Question};
use crate::engine::emitter::Outlet;
use crate::engine::operator::Splits;
use crate::schema::DataType;
use crate::{Error, Result};
use cells::Layout;
pub(super) use cells::{ReadRecord, read_record};
use dialect::Dialect;
use infer::Inferred;
use records::Records;
use std::collections::HashSet;
use std::sync::{Arc, OnceLock};

/// All is found out when first needed, since most sources that are opened are not read.
pub(super) struct CsvSplits {
    source: Arc<TableSource>,
    lines: Lines,
    declared: OnceLock<DataType>,
    /// By file.
    dialects: Vec<OnceLock<Result<Dialect>>>,
    clues: OnceLock<Result<HashSet<Clue>>>,
    /// For `Row`s: the columns of all the files.
    inferred: OnceLock<Result<Vec<(String, DataType)>>>,
}

/// A file, a column or `None` for any, whether it is about dates, and the answer.
type Clue = (usize, Option<usize>, bool, bool);

/// A field of the element: its name, its type, and its column if the file has one.
type Field = (String, DataType, Option<usize>);

fn shared<T>(cell: &OnceLock<Result<T>>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    cell.get_or_init(make).as_ref().map_err(Clone::clone)
}

impl CsvSplits {
    pub fn new(source: Arc<TableSource>, lines: Lines) -> CsvSplits {
        CsvSplits {
            dialects: lines.files.files.iter().map(|_| OnceLock::new()).collect(),
            declared: OnceLock::new(),
            clues: OnceLock::new(),
            inferred: OnceLock::new(),
            source,
            lines,
        }
    }

    fn declared(&self) -> &DataType {
        self.declared
            .get_or_init(|| self.source.element.readable_type())
    }

    fn refuse(&self, split: usize) -> impl Fn(String) -> Error {
        move |why| Error::Io(format!("{}: {why}", self.lines.file(split).path.display()))
    }

    fn dialect(&self, split: usize) -> Result<&Dialect> {
        shared(&self.dialects[self.lines.splits[split].file], || {
            let file = self.lines.file(split);
            let top = file
                .contents()
                .and_then(|mut it| read_lines(&mut it, 64 << 10, true));
            let top = top.map_err(Error::io("read", &file.path))?;
            let top = str::from_utf8(&top)
                .ok()
                .filter(|top| !top.contains('\0'))
                .ok_or_else(|| not_utf8(file))?;
            let fields = self.declared().field_names();
            dialect::detect(top, &self.source.input, &fields).map_err(self.refuse(split))
        })
    }

    fn for_each_record(
        &self,
        split: usize,
        mut each: impl FnMut(&Records<'_>) -> Result<()>,
    ) -> Result<()> {
        let dialect = self.dialect(split)?;
        self.lines.read(split, Some(dialect.delimiter), |piece| {
            let mut records = Records::new(piece.text, dialect.delimiter, (piece.first_line)()?);
            records.is_spaced = dialect.is_spaced;
            while records.advance() {
                if records.line > dialect.header_line {
                    each(&records)?;
                }
            }
            Ok(())
        })
    }

    /// What the user said, or else what the column's other values show, or else the whole file's.
    fn answer(&self, split: usize, column: usize, question: Question) -> Option<bool> {
        let (input, file) = (&self.source.input, self.lines.splits[split].file);
        let is_date = question == Question::DayFirst;
        let delimiter = self.dialect(split).ok()?.delimiter;
        let has_point = question == Question::DecimalCommaDespitePoint;
        let said = if is_date {
            input.day_first
        } else {
            input.decimal_comma
        };
        if said.is_some() || has_point && delimiter == b',' {
            return said.or(Some(false));
        }
        let clues = shared(&self.clues, || {
            Ok(self
                .lines
                .survey(|it| self.find_clues(it))?
                .into_iter()
                .flatten()
                .collect())
        });
        let shown = |column| {
            let [yes, no] = [true, false].map(|it| {
                clues
                    .as_ref()
                    .is_ok_and(|all| all.contains(&(file, column, is_date, it)))
            });
            (yes || no).then_some((yes != no).then_some(yes))
        };
        let usual = (has_point && delimiter != b';').then_some(false);
        shown(Some(column)).or_else(|| shown(None)).unwrap_or(usual)
    }

    fn find_clues(&self, split: usize) -> Result<HashSet<Clue>> {
        let (mut clues, file) = (HashSet::new(), self.lines.splits[split].file);
        self.for_each_record(split, |record| {
            let cells = record.fields.iter().enumerate();
            for (column, cell) in
                cells.filter(|it| it.1.len() < 40 && it.1.contains([',', '.', '/', '-']))
            {
                for (question, answer) in spelling::clues(cell) {
                    clues.extend(
                        [Some(column), None]
                            .map(|it| (file, it, question == Question::DayFirst, answer)),
                    );
                }
            }
            Ok(())
        })?;
        Ok(clues)
    }

    /// A file's names, with a number after each that it has already had.
    fn distinct_names(&self, split: usize) -> Result<Vec<String>> {
        let mut names: Vec<String> = Vec::new();
        for name in &self.dialect(split)?.names {
            let numbered = (2..).map(|number| format!("{name}_{number}"));
            names.extend(
                [name.clone()]
                    .into_iter()
                    .chain(numbered)
                    .find(|it| !names.contains(it)),
            );
        }
        Ok(names)
    }

    fn inferred(&self) -> Result<&Vec<(String, DataType)>> {
        let look = |split| {
            let mut columns = vec![Inferred::default(); self.dialect(split)?.names.len()];
            self.for_each_record(split, |record| {
                for (index, (column, cell)) in columns.iter_mut().zip(&record.fields).enumerate() {
                    column.observe(cell, &|question| self.answer(split, index, question));
                }
                Ok(())
            })?;
            Ok((self.distinct_names(split)?, columns))
        };
        shared(&self.inferred, || {
            let mut all: Vec<(String, Inferred)> = Vec::new();
            for (names, columns) in self.lines.survey(look)? {
                let known: Vec<String> = all.iter().map(|column| column.0.clone()).collect();
                for (name, column) in names.iter().zip(columns) {
                    match position(&known, name).filter(|&it| {
                        position(&names, &known[it]).is_some_and(|it| names[it] == *name)
                    }) {
                        Some(index) => all[index].1.merge(column),
                        None => all.push((name.clone(), column)),
                    }
                }
            }
            Ok(all
                .into_iter()
                .map(|(name, column)| (name, column.data_type()))
                .collect())
        })
    }

    fn fields(&self, split: usize) -> Result<Vec<Field>> {
        let names = &self.dialect(split)?.names;
        let by_position = |types: &mut dyn Iterator<Item = DataType>| {
            let columns = names.iter().zip(types).enumerate();
            Ok(columns
                .map(|(index, (name, data_type))| (name.clone(), data_type, Some(index)))
                .collect())
        };
        match self.declared() {
            _ if self.source.is_of_rows() => {
                let names = self.distinct_names(split)?;
                let field = |(name, data_type): &(String, DataType)| {
                    (name.clone(), data_type.clone(), position(&names, name))
                };
                Ok(self.inferred()?.iter().map(field).collect())
            }
            DataType::Struct(fields) if !fields.is_empty() && !names.is_empty() => {
                let matched = match_columns(names, &self.declared().field_names())
                    .map_err(self.refuse(split))?;
                let column =
                    |name: &String| matched.iter().position(|it| it.as_ref() == Some(name));
                let field = |(name, data_type): &(String, DataType)| {
                    Some((name.clone(), data_type.clone(), Some(column(name)?)))
                };
                Ok(fields.iter().filter_map(field).collect())
            }
            DataType::Tuple(types) => by_position(&mut types.iter().cloned()),
            DataType::Struct(_) | DataType::List(_) | DataType::Map(_) => {
                by_position(&mut std::iter::repeat(DataType::Text))
            }
            _ if names.len() > 1 => Err(self.refuse(split)(
                "it has several columns; read it as a struct or a tuple".into(),
            )),
            scalar => by_position(&mut std::iter::once(scalar.clone())),
        }
    }
}

/// The position of a name, or else of one that differs only in case, spaces and punctuation.
fn position(names: &[String], name: &str) -> Option<usize> {
    let alike = || {
        names
            .iter()
            .position(|it| plain_name(it) == plain_name(name))
    };
    names.iter().position(|it| it == name).or_else(alike)
}

impl Splits for CsvSplits {
    fn stamp(&self) -> u128 {
        self.lines.files.stamp
    }

    fn count(&self) -> usize {
        self.lines.splits.len()
    }

    fn data_type(&self) -> Option<DataType> {
        self.source
            .gives_rows()
            .then(|| self.inferred().ok())
            .flatten()
            .cloned()
            .map(DataType::Struct)
    }

    fn text_bytes(&self) -> Option<u64> {
        self.source.gives_rows().then(|| self.lines.bytes())
    }

    fn read(&self, split: usize, out: Outlet<'_>) -> Result<()> {
        let (layout, names) = (Layout::new(self, split)?, &self.dialect(split)?.names);
        let mut rows = self.source.rows(out);
        self.for_each_record(split, |record| {
            let read = |out: &mut dyn crate::batch::Elements| {
                let (found, expected) = (record.fields.len(), names.len());
                if record.is_unclosed {
                    return Err((Error::Invalid("a quote is not closed".into()), None));
                }
                if found < expected
                    || record.fields[expected..]
                        .iter()
                        .any(|it| !it.trim().is_empty())
                {
                    let why = format!("the row has {found} fields, and the header {expected}");
                    return Err((Error::Invalid(why), None));
                }
                layout.read(&record.fields, out)
            };
            rows.add(read, |(error, column)| {
                Ok(BadRow {
                    file: self.lines.file(split).path.display().to_string(),
                    line: record.line,
                    column: column.map_or(String::new(), |it| names[it].clone()),
                    error: error.to_string(),
                    text: record.text.into(),
                })
            })
        })?;
        rows.finish();
        Ok(())
    }
}
