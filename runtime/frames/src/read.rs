//! A data frame as a source.

use beamcell::columns::{Column, Values};
use beamcell::display::or_fail;
use beamcell::{Element, Error, PCollection, Pipeline};
use polars::prelude::*;

pub trait ReadFrame {
    /// The frame's rows as it is now: as structs by column name, as tuples by position, or as `Row`s.
    fn read_frame<T: Element>(self, frame: &DataFrame) -> PCollection<T>;
}

impl ReadFrame for Pipeline {
    #[track_caller]
    fn read_frame<T: Element>(self, frame: &DataFrame) -> PCollection<T> {
        self.read_columns("read_frame", to_columns(frame))
    }
}

#[inline(never)]
fn to_columns(frame: &DataFrame) -> beamcell::columns::Columns {
    let columns = named(
        frame
            .columns()
            .iter()
            .map(|it| it.as_materialized_series().clone()),
    );
    or_fail(columns.map_err(|error| Error::Invalid(error.to_string())))
}

fn named(all: impl Iterator<Item = Series>) -> PolarsResult<beamcell::columns::Columns> {
    all.map(|series| Ok((series.name().to_string(), to_column(&series)?)))
        .collect()
}

fn bytes<'a>(rows: impl Iterator<Item = Option<&'a [u8]>>) -> Values {
    let (mut offsets, mut data) = (vec![0], Vec::new());
    for row in rows {
        data.extend_from_slice(row.unwrap_or_default());
        offsets.push(data.len() as i64);
    }
    Values::Bytes { offsets, data }
}

fn to_column(series: &Series) -> PolarsResult<Column> {
    macro_rules! plain {
        ($($from:ident $method:ident $to:ident),*; $($pattern:pat => $values:expr,)*) => {
            match series.dtype() {
                $(DataType::$from => Values::$to(series.$method()?.iter().map(Option::unwrap_or_default).collect()),)*
                $($pattern => $values,)*
            }
        };
    }
    let values = plain!(Boolean bool Bool, Int8 i8 I8, Int16 i16 I16, Int32 i32 I32, Int64 i64 I64,
        Int128 i128 I128, UInt8 u8 U8, UInt16 u16 U16, UInt32 u32 U32, UInt64 u64 U64, UInt128 u128 U128,
        Float32 f32 F32, Float64 f64 F64;
        DataType::Null => Values::Null,
        DataType::String => bytes(series.str()?.iter().map(|row| row.map(str::as_bytes))),
        DataType::Binary => bytes(series.binary()?.iter()),
        DataType::Date | DataType::Datetime(..) => {
            let micros = series.timestamp(TimeUnit::Microseconds)?;
            Values::Timestamp(micros.iter().map(Option::unwrap_or_default).collect())
        },
        DataType::Struct(_) => Values::Struct(named(series.struct_()?.fields_as_series().into_iter())?),
        DataType::List(_) => {
            let whole = series.rechunk();
            let (list, items) = (whole.list()?, whole.list()?.get_inner());
            Values::List { offsets: list.downcast_as_array().offsets().as_slice().to_vec(), items: Box::new(to_column(&items)?) }
        },
        _ => return to_column(&series.strict_cast(&DataType::String)?),
    );
    let valid = series
        .is_not_null()
        .iter()
        .map(|valid| valid == Some(true))
        .collect();
    Ok(Column::from_parts(
        values,
        valid,
        series.dtype().is_string(),
    ))
}
