//! Arrow's arrays as Beamcell's columns, and back.

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::*;
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{DataType as Arrow, Field, Fields, TimeUnit};
use beamcell::Result;
use beamcell::columns::{Column, Values};
use beamcell::schema::DataType;
use std::sync::Arc;

fn invalid(error: impl ToString) -> beamcell::Error {
    beamcell::Error::Invalid(error.to_string())
}

/// A value that does not fit is an error, not a null.
fn cast(array: &dyn Array, to: &Arrow) -> Result<ArrayRef> {
    cast_with_options(
        array,
        to,
        &CastOptions {
            safe: false,
            ..CastOptions::default()
        },
    )
    .map_err(invalid)
}

fn widen(offsets: &[i32]) -> Vec<i64> {
    offsets.iter().map(|&offset| offset.into()).collect()
}

macro_rules! conversions {
    ($($kind:ident $arrow:ident $type:ty),*) => {
        fn number_values(array: &dyn Array) -> Option<Values> {
            match array.data_type() {
                $(Arrow::$arrow => Some(Values::$kind(array.as_primitive::<$type>().values().to_vec())),)*
                _ => None,
            }
        }

        fn number_array(values: Values, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
            match values {
                $(Values::$kind(all) => Ok(Arc::new(PrimitiveArray::<$type>::new(all.into(), nulls))),)*
                _ => Err(invalid("Parquet has no 128-bit integers; make them text")),
            }
        }
    };
}

conversions!(I8 Int8 Int8Type, I16 Int16 Int16Type, I32 Int32 Int32Type, I64 Int64 Int64Type,
    U8 UInt8 UInt8Type, U16 UInt16 UInt16Type, U32 UInt32 UInt32Type, U64 UInt64 UInt64Type,
    F32 Float32 Float32Type, F64 Float64 Float64Type);

pub fn to_column(array: &dyn Array) -> Result<Column> {
    let through = |to: Arrow| to_column(&cast(array, &to)?);
    let list = |offsets, items: &dyn Array| {
        Ok(Values::List {
            offsets,
            items: Box::new(to_column(items)?),
        })
    };
    let mut is_text = false;
    let values: Result<Values> = match array.data_type() {
        Arrow::Null => Ok(Values::Null),
        Arrow::Boolean => Ok(Values::Bool(array.as_boolean().values().iter().collect())),
        Arrow::Utf8 => {
            let texts = array.as_string::<i32>();
            is_text = true;
            Ok(Values::Bytes {
                offsets: widen(texts.value_offsets()),
                data: texts.value_data().to_vec(),
            })
        }
        Arrow::Binary => {
            let bytes = array.as_binary::<i32>();
            Ok(Values::Bytes {
                offsets: widen(bytes.value_offsets()),
                data: bytes.value_data().to_vec(),
            })
        }
        Arrow::Timestamp(TimeUnit::Microsecond, _) => Ok(Values::Timestamp(
            array
                .as_primitive::<TimestampMicrosecondType>()
                .values()
                .to_vec(),
        )),
        Arrow::List(_) => list(
            widen(array.as_list::<i32>().value_offsets()),
            array.as_list::<i32>().values(),
        ),
        Arrow::Map(..) => list(
            widen(array.as_map().value_offsets()),
            array.as_map().entries(),
        ),
        Arrow::Struct(fields) => {
            let named = fields.iter().zip(array.as_struct().columns());
            named
                .map(|(field, it)| Ok((field.name().clone(), to_column(it)?)))
                .collect::<Result<_>>()
                .map(Values::Struct)
        }
        Arrow::Timestamp(_, zone) => {
            return through(Arrow::Timestamp(TimeUnit::Microsecond, zone.clone()));
        }
        Arrow::Date32 | Arrow::Date64 => {
            return through(Arrow::Timestamp(TimeUnit::Microsecond, None));
        }
        Arrow::Float16 => return through(Arrow::Float32),
        Arrow::Decimal128(..=18, 0) => return through(Arrow::Int64),
        // A float holds up to 15 digits, and text any number.
        Arrow::Decimal128(..=15, _) => return through(Arrow::Float64),
        Arrow::FixedSizeBinary(_) => return through(Arrow::Binary),
        _ => match number_values(array) {
            Some(numbers) => Ok(numbers),
            None => return through(Arrow::Utf8),
        },
    };
    let valid = array
        .logical_nulls()
        .map_or(vec![true; array.len()], |nulls| nulls.iter().collect());
    Ok(Column::from_parts(values?, valid, is_text))
}

pub fn to_fields(columns: Vec<(String, Column)>) -> Result<(Fields, Vec<ArrayRef>)> {
    let named = |(name, column)| {
        to_array(column).map(|it| (Field::new(name, it.data_type().clone(), true), it))
    };
    let (fields, arrays): (Vec<Field>, _) =
        columns.into_iter().map(named).collect::<Result<_>>()?;
    Ok((fields.into(), arrays))
}

pub fn to_array(column: Column) -> Result<ArrayRef> {
    let len = column.valid.len();
    let nulls = column
        .valid
        .contains(&false)
        .then(|| NullBuffer::from(column.valid));
    let offsets = |offsets: Vec<i64>| OffsetBuffer::new(offsets.into());
    Ok(match column.values {
        Values::Null => Arc::new(NullArray::new(len)),
        Values::Bool(values) => Arc::new(BooleanArray::new(values.into(), nulls)),
        Values::Timestamp(micros) => {
            Arc::new(TimestampMicrosecondArray::new(micros.into(), nulls).with_timezone("UTC"))
        }
        Values::Bytes {
            offsets: starts,
            data,
        } if column.data_type == DataType::Bytes => Arc::new(
            LargeBinaryArray::try_new(offsets(starts), data.into(), nulls).map_err(invalid)?,
        ),
        Values::Bytes {
            offsets: starts,
            data,
        } => Arc::new(
            LargeStringArray::try_new(offsets(starts), data.into(), nulls).map_err(invalid)?,
        ),
        Values::List {
            offsets: starts,
            items,
        } => {
            let items = to_array(*items)?;
            let field = Arc::new(Field::new_list_field(items.data_type().clone(), true));
            Arc::new(
                LargeListArray::try_new(field, offsets(starts), items, nulls).map_err(invalid)?,
            )
        }
        Values::Struct(columns) => {
            let (fields, arrays) = to_fields(columns)?;
            Arc::new(StructArray::try_new_with_length(fields, arrays, nulls, len).map_err(invalid)?)
        }
        numbers => number_array(numbers, nulls)?,
    })
}
