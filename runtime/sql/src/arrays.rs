//! Record batches as the engine's frames, and the types that values have on each side.

use crate::errors::{carried, failed};
use crate::session::TIMESTAMP;
use beamcell::columns::{Column, Columns, Values};
use beamcell::extension::sql::{Arrays, Frame};
use beamcell::schema::DataType as Element;
use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, ListArray, MapArray, RecordBatch, RecordBatchOptions, StructArray,
    UInt32Array, new_null_array,
};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::compute::{CastOptions, cast_with_options, take_arrays};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use datafusion::arrow::ipc::reader::StreamReader;
use datafusion::arrow::ipc::writer::StreamWriter;
use datafusion::common::{Result, exec_datafusion_err};
use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

struct Batch(RecordBatch);

pub(crate) fn frame(batch: RecordBatch) -> Frame {
    Arc::new(Batch(batch))
}

pub(crate) fn batch_of(frame: &Frame) -> &RecordBatch {
    let batch: Option<&Batch> = (&**frame as &dyn Any).downcast_ref();
    &batch.expect("all frames are made here").0
}

impl Arrays for Batch {
    fn rows(&self) -> usize {
        self.0.num_rows()
    }

    fn bytes(&self) -> usize {
        let bytes = |array: &ArrayRef| {
            let own = array.to_data().get_slice_memory_size();
            own.unwrap_or_else(|_| array.get_array_memory_size())
        };
        self.0.columns().iter().map(bytes).sum()
    }

    fn slice(&self, rows: Range<usize>) -> Frame {
        frame(self.0.slice(rows.start, rows.len()))
    }

    fn take(&self, rows: &[u32]) -> beamcell::Result<Frame> {
        let take = || {
            let arrays = take_arrays(self.0.columns(), &UInt32Array::from(rows.to_vec()), None)?;
            batch(self.0.schema_ref(), arrays, rows.len())
        };
        take().map(frame).map_err(failed)
    }

    fn columns(&self) -> beamcell::Result<Columns> {
        let named = |(field, array): (&FieldRef, _)| {
            let why = |error| format!("the column `{}`: {}", field.name(), failed(error));
            let column = to_column(array).map_err(|it| beamcell::Error::Invalid(why(it)))?;
            Ok((field.name().clone(), column))
        };
        let fields = self.0.schema_ref().fields().iter();
        fields.zip(self.0.columns()).map(named).collect()
    }

    fn encode(&self) -> beamcell::Result<Vec<u8>> {
        let encode = || {
            let mut writer = StreamWriter::try_new(Vec::new(), self.0.schema_ref())?;
            let arrays = self.0.columns().iter().map(compact).collect();
            writer.write(&batch(self.0.schema_ref(), arrays, self.rows())?)?;
            Ok(writer.into_inner()?)
        };
        encode().map_err(failed)
    }
}

pub(crate) fn decode(bytes: &[u8]) -> Result<Frame> {
    let batch = StreamReader::try_new(bytes, None)?.next();
    Ok(frame(batch.ok_or_else(|| {
        exec_datafusion_err!("spilled rows are missing")
    })??))
}

/// Lets go of the text that only other rows had.
pub(crate) fn compact(array: &ArrayRef) -> ArrayRef {
    match array.data_type() {
        DataType::Utf8View => Arc::new(array.as_string_view().gc()),
        DataType::BinaryView => Arc::new(array.as_binary_view().gc()),
        _ => array.clone(),
    }
}

/// A value that does not fit is an error, not a null.
pub(crate) fn cast(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let options = CastOptions {
        safe: false,
        ..CastOptions::default()
    };
    Ok(cast_with_options(array, to, &options)?)
}

/// The schema with every column nullable, as all are between steps.
pub(crate) fn lenient(schema: &Schema) -> SchemaRef {
    let field = |it: &FieldRef| Field::new(it.name(), it.data_type().clone(), true);
    Arc::new(Schema::new(
        schema.fields().iter().map(field).collect::<Fields>(),
    ))
}

/// Takes the arrays by position.
pub(crate) fn batch(schema: &SchemaRef, arrays: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let arrays = arrays.iter().zip(schema.fields());
    let arrays = arrays.map(
        |(array, field)| match array.data_type() == field.data_type() {
            true => Ok(array.clone()),
            false => cast(array, field.data_type()),
        },
    );
    let (arrays, options) = (arrays.collect::<Result<_>>()?, RecordBatchOptions::new());
    let options = options.with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(
        schema.clone(),
        arrays,
        &options,
    )?)
}

/// Takes the schema's columns by name.
pub(crate) fn select(from: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let array = |it: &FieldRef| Ok(from.column(from.schema_ref().index_of(it.name())?).clone());
    let arrays = schema.fields().iter().map(array).collect::<Result<_>>()?;
    batch(schema, arrays, from.num_rows())
}

/// The type that a column has in SQL, or what it is that SQL cannot hold.
pub(crate) fn sql_type(column: &Column) -> Result<DataType, String> {
    let field = |name: &str, column| Ok::<_, String>(Field::new(name, sql_type(column)?, true));
    Ok(match (&column.data_type, &column.values) {
        (Element::Map(_), Values::List { items, .. })
            if let Values::Struct(pair) = &items.values =>
        {
            // A key is looked up only by a value of its very type, and this is that of a literal.
            let key = match sql_type(&pair[0].1)? {
                DataType::Utf8View => DataType::Utf8,
                other if other.is_integer() => DataType::Int64,
                other => other,
            };
            let key = Field::new("key", key, false);
            let entries = DataType::Struct(vec![key, field("value", &pair[1].1)?].into());
            DataType::Map(Arc::new(Field::new("entries", entries, false)), false)
        }
        (_, Values::List { items, .. }) => DataType::List(Arc::new(field("item", items)?)),
        (_, Values::Struct(fields)) if !fields.is_empty() => {
            let fields = fields.iter().map(|(name, column)| field(name, column));
            DataType::Struct(fields.collect::<Result<_, _>>()?)
        }
        (Element::Unknown | Element::Struct(_) | Element::Tuple(_), _) => {
            return Err(
                "a type that is known only from its values, which SQL cannot hold here".into(),
            );
        }
        (wide @ (Element::I128 | Element::U128), _) => {
            return Err(format!(
                "the type `{wide}`, which SQL cannot hold; make it an `i64` or text"
            ));
        }
        (Element::Timestamp, _) => TIMESTAMP,
        (Element::Bytes, _) => DataType::Binary,
        (_, Values::Bytes { .. }) => DataType::Utf8View,
        _ => {
            let array = beamcell_arrow::to_array(column.clone());
            array
                .map_err(|error| error.to_string())?
                .data_type()
                .clone()
        }
    })
}

/// `to` is what [`sql_type`] gave for the column's collection.
pub(crate) fn from_column(column: Column, to: &DataType) -> Result<ArrayRef> {
    conform(&beamcell_arrow::to_array(column).map_err(carried)?, to)
}

/// Like a cast, but fields go by name, a missing one is null, and a list of pairs can be a map.
fn conform(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let parts = |item: &FieldRef| -> Result<_> {
        let list = array.as_list::<i64>();
        let offsets = list.offsets().iter().map(|&it| i32::try_from(it));
        let offsets = offsets.collect::<Result<_, _>>();
        let offsets = offsets.map_err(|_| exec_datafusion_err!("the lists are too long"))?;
        let items = conform(list.values(), item.data_type())?;
        Ok((OffsetBuffer::new(offsets), items, list.nulls().cloned()))
    };
    Ok(match (array.data_type(), to) {
        (DataType::Null, _) => new_null_array(to, array.len()),
        (DataType::Struct(_), DataType::Struct(fields)) => {
            let field = |it: &FieldRef| match array.as_struct().column_by_name(it.name()) {
                Some(found) => conform(found, it.data_type()),
                None => Ok(new_null_array(it.data_type(), array.len())),
            };
            let arrays = fields.iter().map(field).collect::<Result<_>>()?;
            Arc::new(StructArray::try_new(
                fields.clone(),
                arrays,
                array.nulls().cloned(),
            )?)
        }
        (DataType::LargeList(_), DataType::List(item)) => {
            let (offsets, items, nulls) = parts(item)?;
            Arc::new(ListArray::try_new(item.clone(), offsets, items, nulls)?)
        }
        (DataType::LargeList(_), DataType::Map(entry, _)) => {
            let (offsets, entries, nulls) = parts(entry)?;
            let entries = entries.as_struct().clone();
            Arc::new(MapArray::try_new(
                entry.clone(),
                offsets,
                entries,
                nulls,
                false,
            )?)
        }
        _ => cast(array, to)?,
    })
}

/// The nearest type that a `Row` has.
fn row_type(of: &DataType) -> DataType {
    use DataType::*;
    let field = |it: &FieldRef| Arc::new((**it).clone().with_data_type(row_type(it.data_type())));
    match of {
        Decimal32(_, ..=0) | Decimal64(_, ..=0) | Decimal128(_, ..=0) | Decimal256(_, ..=0) => {
            Int64
        }
        Decimal32(..) | Decimal64(..) | Decimal128(..) | Decimal256(..) => Float64,
        List(item) | LargeList(item) | FixedSizeList(item, _) => List(field(item)),
        Map(entry, is_sorted) => Map(field(entry), *is_sorted),
        Struct(fields) => Struct(fields.iter().map(field).collect()),
        Dictionary(_, values) => row_type(values),
        LargeBinary | BinaryView => Binary,
        other => other.clone(),
    }
}

pub(crate) fn to_column(array: &ArrayRef) -> Result<Column> {
    beamcell_arrow::to_column(&cast(array, &row_type(array.data_type()))?).map_err(carried)
}
