//! A query's collections as DataFusion's tables.

use crate::arrays::{batch, batch_of, frame, from_column, select, sql_type};
use crate::errors::{carried, failed};
use crate::parquet::ParquetTable;
use async_trait::async_trait;
use beamcell::columns::Columns;
use beamcell::extension::sql::{Held, Origin, Piece, Table};
use datafusion::arrow::array::{RecordBatch, new_null_array};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{Result, plan_err, project_schema};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::{TableType, source_as_provider};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableScan};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use futures_util::stream;
use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

pub(crate) fn provider(table: &Table) -> Result<Arc<dyn TableProvider>> {
    let mut unusable = BTreeMap::new();
    let schema = match &table.origin {
        Origin::Parquet(files) => return Ok(Arc::new(ParquetTable::open(files)?)),
        Origin::Query(empty) => batch_of(empty).schema(),
        Origin::Elements(columns) => {
            let fields = columns.iter().enumerate().map(|(index, (name, column))| {
                let data_type = sql_type(column).unwrap_or_else(|why| {
                    unusable.insert(index, why);
                    DataType::Null
                });
                Field::new(name, data_type, true)
            });
            Arc::new(Schema::new(fields.collect::<Vec<_>>()))
        }
    };
    Ok(Arc::new(Collection {
        table: table.clone(),
        schema,
        unusable,
    }))
}

/// A table whose rows the engine brings.
pub(crate) struct Collection {
    pub table: Table,
    schema: SchemaRef,
    /// The columns that no query can read, each with what it has.
    unusable: BTreeMap<usize, String>,
}

impl fmt::Debug for Collection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.table.name)
    }
}

impl Collection {
    /// The one that is scanned, and the columns that are.
    pub fn of(scan: &TableScan) -> Option<(Arc<Collection>, BTreeSet<usize>)> {
        let provider: Arc<dyn Any + Send + Sync> = source_as_provider(&scan.source).ok()?;
        let collection = provider.downcast::<Collection>().ok()?;
        let all = || (0..collection.schema.fields().len()).collect();
        let columns = scan.projection.clone().unwrap_or_else(all);
        Some((collection, columns.into_iter().collect()))
    }

    /// The step that gives its rows, with at least these columns.
    pub fn read(&self, wanted: &BTreeSet<usize>) -> Result<Piece> {
        if let Some((&index, why)) = self.unusable.iter().find(|it| wanted.contains(it.0)) {
            let (table, field) = (&self.table.name, self.schema.field(index).name());
            return plan_err!("the field `{field}` of `{table}` has {why}");
        }
        let is_read = |index: &usize| {
            wanted.contains(index) || self.table.is_cached && !self.unusable.contains_key(index)
        };
        let columns: Vec<usize> = (0..self.schema.fields().len()).filter(is_read).collect();
        let schema = Arc::new(self.schema.project(&columns)?);
        let names = schema.fields().iter().map(|it| it.name().clone()).collect();
        let import = move |columns, rows| import(&schema, columns, rows).map(frame).map_err(failed);
        Ok(self.table.read(names, Arc::new(import)))
    }
}

fn import(schema: &SchemaRef, mut columns: Columns, rows: usize) -> Result<RecordBatch> {
    let arrays = schema.fields().iter().map(|field| {
        let Some(found) = columns.iter().position(|it| it.0 == *field.name()) else {
            return Ok(new_null_array(field.data_type(), rows));
        };
        Ok(from_column(columns.remove(found).1, field.data_type())?.slice(0, rows))
    });
    batch(schema, arrays.collect::<Result<_>>()?, rows)
}

/// The rows of each table, by its name, for one run.
pub(crate) struct Inputs(pub BTreeMap<String, Held>);

#[async_trait]
impl TableProvider for Collection {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&[usize]>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let inputs = state.config().get_extension::<Inputs>();
        let held = inputs.expect("a run gives the rows").0[&self.table.name].clone();
        let (schema, count) = (
            project_schema(&self.schema, projection.as_ref())?,
            held.chunks(),
        );
        let part = |chunks| Chunks {
            held: held.clone(),
            schema: schema.clone(),
            chunks,
        };
        if !held.is_on_disk() {
            let batches = part(0..count).batches().collect::<Result<_>>()?;
            return Ok(MemorySourceConfig::try_new_exec(&[batches], schema, None)?);
        }
        let workers = state.config().target_partitions();
        let parts = (0..workers).map(|it| part(count * it / workers..count * (it + 1) / workers));
        let parts = parts.map(|it| Arc::new(it) as _).collect();
        let parts = StreamingTableExec::try_new(schema.clone(), parts, None, [], false, None)?;
        Ok(Arc::new(parts))
    }
}

#[derive(Clone)]
struct Chunks {
    held: Held,
    schema: SchemaRef,
    chunks: Range<usize>,
}

impl fmt::Debug for Chunks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.chunks.fmt(f)
    }
}

impl Chunks {
    fn batches(self) -> impl Iterator<Item = Result<RecordBatch>> {
        (self.chunks).flat_map(move |chunk| match self.held.read(chunk) {
            Ok(all) => all
                .iter()
                .map(|it| select(batch_of(it), &self.schema))
                .collect(),
            Err(error) => vec![Err(carried(error))],
        })
    }
}

impl PartitionStream for Chunks {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let batches = stream::iter(self.clone().batches());
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), batches))
    }
}
