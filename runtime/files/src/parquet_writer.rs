//! Writes Parquet files.

use arrow_schema::{Schema, SchemaRef};
use beamcell::columns::Columns;
use beamcell::extension::{ParquetWriter, RowGroup};
use beamcell::{Error, Result};
use beamcell_arrow::to_fields;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use std::fs::File;
use std::path::Path;
use std::sync::{Arc, Mutex};

pub(crate) struct Writer {
    schema: SchemaRef,
    groups: ArrowRowGroupWriterFactory,
    file: Mutex<SerializedFileWriter<File>>,
}

fn failed(error: impl std::fmt::Display) -> Error {
    Error::Io(format!("cannot write Parquet: {error}"))
}

impl Writer {
    pub fn create(path: &Path, empty: Columns) -> Result<Writer> {
        let schema = Arc::new(Schema::new(to_fields(empty)?.0));
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY);
        let file = File::create(path).map_err(failed)?;
        let (file, groups) = ArrowWriter::try_new(file, schema.clone(), Some(properties.build()))
            .and_then(ArrowWriter::into_serialized_writer)
            .map_err(failed)?;
        Ok(Writer {
            schema,
            groups,
            file: Mutex::new(file),
        })
    }
}

impl ParquetWriter for Writer {
    fn encode(
        &self,
        number: usize,
        batches: &mut dyn Iterator<Item = Result<Columns>>,
    ) -> Result<RowGroup> {
        let mut writers = self.groups.create_column_writers(number).map_err(failed)?;
        for columns in batches {
            let mut writers = writers.iter_mut();
            for (field, array) in self.schema.fields().iter().zip(to_fields(columns?)?.1) {
                let leaves = compute_leaves(field, &array).map_err(failed)?;
                for (leaf, writer) in leaves.iter().zip(&mut writers) {
                    writer.write(leaf).map_err(failed)?;
                }
            }
        }
        let chunks: Result<Vec<_>, _> = writers.into_iter().map(|it| it.close()).collect();
        Ok(Box::new(chunks.map_err(failed)?))
    }

    fn append(&self, group: RowGroup) -> Result<()> {
        let chunks: Box<Vec<ArrowColumnChunk>> = group.downcast().expect("`encode` made it");
        let mut file = self.file.lock().map_err(failed)?;
        let mut group = file.next_row_group().map_err(failed)?;
        for chunk in *chunks {
            chunk.append_to_row_group(&mut group).map_err(failed)?;
        }
        group.close().map(drop).map_err(failed)
    }

    fn finish(self: Box<Self>) -> Result<()> {
        let writer = self.file.into_inner().map_err(failed)?;
        let file = writer.into_inner().map_err(failed)?;
        file.sync_data().map_err(failed)
    }
}
