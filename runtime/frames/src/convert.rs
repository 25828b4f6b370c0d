//! Beamcell's columns as polars' own. Numbers and offsets are handed over without a copy.

use beamcell::columns::{Column, Columns, Values};
use beamcell::schema::DataType;
use polars::prelude::{DataFrame, IntoColumn, PolarsResult, Series};
use polars_arrow::array::{
    Array, BinaryArray, BooleanArray, ListArray, NullArray, PrimitiveArray, StructArray, Utf8Array,
};
use polars_arrow::bitmap::Bitmap;
use polars_arrow::datatypes::{ArrowDataType, Field, TimeUnit};
use polars_arrow::types::NativeType;

/// Each part becomes a chunk of the frame.
pub(crate) fn to_frame(parts: Vec<Columns>) -> PolarsResult<DataFrame> {
    let mut chunks = parts.into_iter().map(to_chunk);
    let mut frame = chunks.next().expect("there is a part")?;
    for chunk in chunks {
        frame.vstack_mut_owned(chunk?)?;
    }
    Ok(frame)
}

fn to_chunk(columns: Columns) -> PolarsResult<DataFrame> {
    let height = columns.first().map_or(0, |column| column.1.valid.len());
    let series = |(name, column): (String, Column)| {
        Series::from_arrow(name.into(), to_array(column)?).map(Series::into_column)
    };
    DataFrame::new(
        height,
        columns.into_iter().map(series).collect::<Result<_, _>>()?,
    )
}

fn to_array(column: Column) -> PolarsResult<Box<dyn Array>> {
    let len = column.valid.len();
    let valid = column
        .valid
        .contains(&false)
        .then(|| Bitmap::from(column.valid));
    fn numbers<T: NativeType>(values: Vec<T>, valid: Option<Bitmap>) -> PrimitiveArray<T> {
        PrimitiveArray::from_vec(values).with_validity(valid)
    }
    Ok(match column.values {
        Values::Null => NullArray::new(ArrowDataType::Null, len).boxed(),
        Values::Bool(values) => BooleanArray::from_slice(values)
            .with_validity(valid)
            .boxed(),
        Values::I8(values) => numbers(values, valid).boxed(),
        Values::I16(values) => numbers(values, valid).boxed(),
        Values::I32(values) => numbers(values, valid).boxed(),
        Values::I64(values) => numbers(values, valid).boxed(),
        Values::I128(values) => numbers(values, valid).boxed(),
        Values::U8(values) => numbers(values, valid).boxed(),
        Values::U16(values) => numbers(values, valid).boxed(),
        Values::U32(values) => numbers(values, valid).boxed(),
        Values::U64(values) => numbers(values, valid).boxed(),
        Values::U128(values) => numbers(values, valid).boxed(),
        Values::F32(values) => numbers(values, valid).boxed(),
        Values::F64(values) => numbers(values, valid).boxed(),
        Values::Timestamp(values) => {
            let micros = ArrowDataType::Timestamp(TimeUnit::Microsecond, None);
            numbers(values, valid).to(micros).boxed()
        }
        Values::Bytes { offsets, data } if column.data_type == DataType::Bytes => {
            let data_type = ArrowDataType::LargeBinary;
            BinaryArray::<i64>::try_new(data_type, offsets.try_into()?, data.into(), valid)?.boxed()
        }
        Values::Bytes { offsets, data } => {
            let data_type = ArrowDataType::LargeUtf8;
            Utf8Array::<i64>::try_new(data_type, offsets.try_into()?, data.into(), valid)?.boxed()
        }
        Values::List { offsets, items } => {
            let items = to_array(*items)?;
            let data_type = ListArray::<i64>::default_datatype(items.dtype().clone());
            ListArray::<i64>::try_new(data_type, offsets.try_into()?, items, valid)?.boxed()
        }
        Values::Struct(columns) => {
            let (mut fields, mut arrays) = (Vec::new(), Vec::new());
            for (name, column) in columns {
                let array = to_array(column)?;
                fields.push(Field::new(name.into(), array.dtype().clone(), true));
                arrays.push(array);
            }
            StructArray::try_new(ArrowDataType::Struct(fields), len, arrays, valid)?.boxed()
        }
    })
}
