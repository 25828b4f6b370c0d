//! Reads Parquet files.

use crate::invalid;
use arrow_array::new_empty_array;
use beamcell::Result;
use beamcell::columns::Columns;
use beamcell::extension::{Bytes, ParquetFile};
use beamcell::schema::DataType;
use beamcell_arrow::to_column;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::errors::ParquetError;
use parquet::file::metadata::ParquetMetaDataReader;
use parquet::file::reader::{ChunkReader, Length};
use std::io::Cursor;
use std::sync::Arc;

const BATCH_ROWS: usize = 2048;

/// A file, of which some ranges have been fetched whole, each in one request.
struct Ranges {
    file: Arc<dyn Bytes>,
    fetched: Vec<(u64, bytes::Bytes)>,
}

impl Ranges {
    /// From `start` on, as far as it was fetched.
    fn fetched_from(&self, start: u64) -> Option<bytes::Bytes> {
        let holds = |(first, bytes): &&(u64, bytes::Bytes)| {
            (*first..first + bytes.len() as u64).contains(&start)
        };
        self.fetched
            .iter()
            .find(holds)
            .map(|(first, bytes)| bytes.slice((start - first) as usize..))
    }

    fn fetch(&self, start: u64, len: u64) -> Result<bytes::Bytes, ParquetError> {
        let end = start
            .checked_add(len)
            .filter(|&end| end <= self.file.size());
        let end = end.ok_or(ParquetError::EOF("the file is cut short".into()))?;
        self.file
            .read(start..end)
            .map(Into::into)
            .map_err(|error| ParquetError::External(error.into()))
    }
}

impl Length for Ranges {
    fn len(&self) -> u64 {
        self.file.size()
    }
}

impl ChunkReader for Ranges {
    type T = Cursor<bytes::Bytes>;

    /// Outside a column, this is asked only for the file's last bytes.
    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        let rest = || self.fetch(start, self.len().saturating_sub(start).min(1 << 20));
        self.fetched_from(start)
            .map_or_else(rest, Ok)
            .map(Cursor::new)
    }

    fn get_bytes(&self, start: u64, len: usize) -> Result<bytes::Bytes, ParquetError> {
        match self.fetched_from(start).filter(|bytes| bytes.len() >= len) {
            Some(bytes) => Ok(bytes.slice(..len)),
            None => self.fetch(start, len as u64),
        }
    }
}

pub(crate) struct Reader {
    file: Arc<dyn Bytes>,
    metadata: ArrowReaderMetadata,
}

impl Reader {
    pub fn open(file: Arc<dyn Bytes>) -> Result<Reader> {
        let whole = Ranges {
            file: file.clone(),
            fetched: Vec::new(),
        };
        let footer = ParquetMetaDataReader::new()
            .parse_and_finish(&whole)
            .map_err(invalid)?;
        // Without the writer's own Arrow types, each Parquet type is read in one way.
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        Ok(Reader {
            file,
            metadata: ArrowReaderMetadata::try_new(footer.into(), options).map_err(invalid)?,
        })
    }
}

impl ParquetFile for Reader {
    fn schema(&self) -> Vec<(String, Result<DataType>)> {
        let fields = self.metadata.schema().fields().iter();
        let data_type = |arrow| to_column(&new_empty_array(arrow)).map(|column| column.data_type);
        fields
            .map(|field| (field.name().clone(), data_type(field.data_type())))
            .collect()
    }

    fn row_groups(&self) -> usize {
        self.metadata.metadata().num_row_groups()
    }

    fn read(
        &self,
        group: usize,
        columns: &[usize],
        each: &mut dyn FnMut(usize, Columns) -> Result<()>,
    ) -> Result<()> {
        let groups = self.metadata.metadata().row_groups();
        let mask = ProjectionMask::roots(self.metadata.parquet_schema(), columns.iter().copied());
        let mut ranges = Ranges {
            file: self.file.clone(),
            fetched: Vec::new(),
        };
        for (_, chunk) in groups[group]
            .columns()
            .iter()
            .enumerate()
            .filter(|it| mask.leaf_included(it.0))
        {
            let (start, len) = chunk.byte_range();
            ranges
                .fetched
                .push((start, ranges.fetch(start, len).map_err(invalid)?));
        }
        let builder =
            ParquetRecordBatchReaderBuilder::new_with_metadata(ranges, self.metadata.clone());
        let batches = builder
            .with_row_groups(vec![group])
            .with_projection(mask)
            .with_batch_size(BATCH_ROWS);
        let mut first_row: usize = groups[..group]
            .iter()
            .map(|it| it.num_rows() as usize)
            .sum();
        for batch in batches.build().map_err(invalid)? {
            let batch = batch.map_err(invalid)?;
            let named = batch.schema_ref().fields().iter().zip(batch.columns());
            let columns = named.map(|(field, array)| Ok((field.name().clone(), to_column(array)?)));
            each(first_row, columns.collect::<Result<_>>()?)?;
            first_row += batch.num_rows();
        }
        Ok(())
    }
}
