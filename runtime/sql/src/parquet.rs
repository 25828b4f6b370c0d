//! Parquet files as a table that DataFusion reads itself, so that filters and projections reach them.

use crate::arrays::lenient;
use async_trait::async_trait;
use beamcell::extension::Bytes as File;
use bytes::Bytes;
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{Result, Statistics, plan_datafusion_err};
use datafusion::datasource::TableType;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::parquet::metadata::DFParquetMetadata;
use datafusion::datasource::physical_plan::parquet::transform_schema_to_view;
use datafusion::datasource::physical_plan::{
    FileGroup, FileScanConfigBuilder, ParquetFileReaderFactory, ParquetSource,
};
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::logical_expr::Expr;
use datafusion::parquet::arrow::arrow_reader::ArrowReaderOptions;
use datafusion::parquet::arrow::async_reader::AsyncFileReader;
use datafusion::parquet::arrow::parquet_to_arrow_schema;
use datafusion::parquet::errors::ParquetError;
use datafusion::parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

#[derive(Clone)]
pub(crate) struct ParquetTable {
    schema: SchemaRef,
    files: Arc<[Reader]>,
}

impl fmt::Debug for ParquetTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} Parquet files", self.files.len())
    }
}

#[derive(Clone)]
struct Reader {
    file: Arc<dyn File>,
    footer: Arc<ParquetMetaData>,
}

fn read(file: &dyn File, range: Range<u64>) -> Result<Bytes, ParquetError> {
    if range.end > file.size() {
        return Err(ParquetError::EOF("the file is cut short".into()));
    }
    let bytes = file.read(range).map(Bytes::from);
    bytes.map_err(|error| ParquetError::External(error.into()))
}

fn open(file: &Arc<dyn File>) -> Result<(Reader, Schema), ParquetError> {
    let (mut parser, size, mut len) = (ParquetMetaDataReader::new(), file.size(), 64 << 10);
    while let Err(error) = parser.try_parse_sized(&read(&**file, size - len.min(size)..size)?, size)
    {
        match error {
            ParquetError::NeedMoreData(more) if more as u64 > len => len = more as u64,
            other => return Err(other),
        }
    }
    let footer = Arc::new(parser.finish()?);
    // Without the writer's own Arrow types, each Parquet type is read in one way.
    let schema = parquet_to_arrow_schema(footer.file_metadata().schema_descr(), None)?;
    let file = file.clone();
    Ok((Reader { file, footer }, schema))
}

impl ParquetTable {
    pub fn open(files: &[(String, Arc<dyn File>)]) -> Result<ParquetTable> {
        let open = |(path, file): &(String, _)| {
            open(file).map_err(|error| plan_datafusion_err!("{path}: {error}"))
        };
        let (readers, schemas): (Vec<_>, Vec<_>) = files.iter().map(open).collect::<Result<_>>()?;
        let schema = Schema::try_merge(schemas).map_err(|error| {
            plan_datafusion_err!(
                "the files beside {} differ in their types: {error}",
                files[0].0
            )
        })?;
        Ok(ParquetTable {
            schema: lenient(&transform_schema_to_view(&schema)),
            files: readers.into(),
        })
    }
}

#[async_trait]
impl TableProvider for ParquetTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    /// Filters come later, from the optimizer of physical plans.
    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&[usize]>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let (mut files, mut all) = (Vec::new(), Vec::new());
        for (index, Reader { file, footer }) in self.files.iter().enumerate() {
            let own = DFParquetMetadata::statistics_from_parquet_metadata(footer, &self.schema)?;
            let named = PartitionedFile::new(index.to_string(), file.size());
            files.push(named.with_statistics(Arc::new(own.clone())));
            all.push(own);
        }
        let source = ParquetSource::new(self.schema.clone())
            .with_enable_page_index(false)
            .with_parquet_file_reader_factory(Arc::new(self.clone()));
        let groups = FileGroup::new(files).split_files(state.config().target_partitions());
        let scan = FileScanConfigBuilder::new(ObjectStoreUrl::local_filesystem(), Arc::new(source))
            .with_file_groups(groups)
            .with_statistics(Statistics::try_merge_iter(&all, &self.schema)?)
            .with_projection_indices(projection.map(<[usize]>::to_vec))?
            .with_limit(limit);
        Ok(DataSourceExec::from_data_source(scan.build()))
    }
}

impl ParquetFileReaderFactory for ParquetTable {
    fn create_reader(
        &self,
        _: usize,
        file: PartitionedFile,
        _: Option<usize>,
        _: &ExecutionPlanMetricsSet,
    ) -> Result<Box<dyn AsyncFileReader + Send>> {
        let index: usize = file.path().as_ref().parse().expect("`scan` numbers them");
        Ok(Box::new(self.files[index].clone()))
    }
}

impl AsyncFileReader for Reader {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, Result<Bytes, ParquetError>> {
        let ranges = self.get_byte_ranges(vec![range]);
        ranges.map(|all| Ok(all?.remove(0))).boxed()
    }

    fn get_byte_ranges(
        &mut self,
        ranges: Vec<Range<u64>>,
    ) -> BoxFuture<'_, Result<Vec<Bytes>, ParquetError>> {
        let file = self.file.clone();
        let all = move || ranges.into_iter().map(|it| read(&*file, it)).collect();
        let failed = |error| ParquetError::External(Box::new(error));
        let task = tokio::task::spawn_blocking(all);
        task.map(move |all| all.map_err(failed)?).boxed()
    }

    fn get_metadata<'a>(
        &'a mut self,
        _: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, Result<Arc<ParquetMetaData>, ParquetError>> {
        std::future::ready(Ok(self.footer.clone())).boxed()
    }
}
