//! Has DataFusion evaluate expressions on a batch, or one node of a plan on the rows that it is given.

use crate::arrays::batch;
use crate::session;
use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::compute::concat_batches;
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::arrow::row::{RowConverter, Rows, SortField};
use datafusion::catalog::streaming::StreamingTable;
use datafusion::common::float_semantics::normalize_floats;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result};
use datafusion::datasource::provider_as_source;
use datafusion::execution::{SendableRecordBatchStream, SessionState, TaskContext};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, ident};
use datafusion::physical_plan::execution_plan::reset_plan_states;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use datafusion::physical_plan::{ExecutionPlan, PhysicalExpr, collect};
use parking_lot::Mutex;
use std::sync::Arc;
use tokio::runtime::Runtime;

#[derive(Clone)]
pub(super) struct Exprs(pub Vec<Arc<dyn PhysicalExpr>>);

impl Exprs {
    pub fn new(state: &SessionState, exprs: &[Expr], input: &DFSchema) -> Result<Exprs> {
        let physical = |expr: &Expr| state.create_physical_expr(expr.clone(), input);
        exprs.iter().map(physical).collect::<Result<_>>().map(Exprs)
    }

    pub fn evaluate(&self, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
        let all = self.0.iter();
        all.map(|it| it.evaluate(batch)?.into_array(batch.num_rows()))
            .collect()
    }
}

/// Expressions whose values, as bytes, tell rows apart.
#[derive(Clone)]
pub(super) struct Keys {
    pub exprs: Exprs,
    pub converter: Arc<RowConverter>,
}

impl Keys {
    pub fn new(state: &SessionState, exprs: &[Expr], input: &DFSchema) -> Result<Keys> {
        let fields = exprs
            .iter()
            .map(|it| it.get_type(input).map(SortField::new));
        Ok(Keys {
            exprs: Exprs::new(state, exprs, input)?,
            converter: Arc::new(RowConverter::new(fields.collect::<Result<_>>()?)?),
        })
    }

    /// There has to be at least one expression.
    pub fn of(&self, batch: &RecordBatch) -> Result<Rows> {
        let keys = self.exprs.evaluate(batch)?;
        let keys: Vec<ArrayRef> = keys.iter().map(normalize_floats).collect();
        Ok(self.converter.convert_columns(&keys)?)
    }
}

/// The column that numbers an input's rows.
pub(super) const ROW: &str = "__row";

/// The rows that a node's input is to give.
#[derive(Debug)]
struct Feed(SchemaRef, Mutex<Option<RecordBatch>>);

impl PartitionStream for Feed {
    fn schema(&self) -> &SchemaRef {
        &self.0
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let batches = futures_util::stream::iter(self.1.lock().clone().map(Ok));
        Box::pin(RecordBatchStreamAdapter::new(self.0.clone(), batches))
    }
}

pub(super) struct Node {
    plan: Arc<dyn ExecutionPlan>,
    feeds: Vec<Arc<Feed>>,
    context: Arc<TaskContext>,
    runtime: Runtime,
}

impl Node {
    /// The input at `numbered` has one more column, [`ROW`], and then so has the output.
    pub fn new(state: &SessionState, node: &LogicalPlan, numbered: Option<usize>) -> Result<Node> {
        let mut feeds: Vec<Arc<Feed>> = Vec::new();
        let node = node.clone().map_children(|input| {
            let (mut fields, mut columns) = (Vec::new(), Vec::new());
            for (index, (qualifier, field)) in input.schema().iter().enumerate() {
                let name = format!("__{}_{index}", feeds.len());
                fields.push(Field::new(&name, field.data_type().clone(), true));
                columns.push(ident(name).alias_qualified(qualifier.cloned(), field.name()));
            }
            if numbered == Some(feeds.len()) {
                fields.push(Field::new(ROW, DataType::UInt32, true));
                columns.push(ident(ROW));
            }
            let feed = Arc::new(Feed(Arc::new(Schema::new(fields)), Mutex::default()));
            let table = StreamingTable::try_new(feed.0.clone(), vec![feed.clone()])?;
            feeds.push(feed);
            let scan =
                LogicalPlanBuilder::scan("__feed", provider_as_source(Arc::new(table)), None)?;
            scan.project(columns)?.build().map(Transformed::yes)
        })?;
        let (node, runtime) = (node.data.recompute_schema()?, session::local_runtime()?);
        let mut state = state.clone();
        let optimizer = &mut state.config_mut().options_mut().optimizer;
        // These hold what they learn from one run, and the plan is to run many times.
        optimizer.enable_dynamic_filter_pushdown = false;
        optimizer.enable_join_dynamic_filter_pushdown = false;
        optimizer.enable_topk_dynamic_filter_pushdown = false;
        Ok(Node {
            plan: runtime.block_on(state.query_planner().create_physical_plan(&node, &state))?,
            context: state.task_ctx(),
            feeds,
            runtime,
        })
    }

    /// Each input is its arrays and its number of rows.
    pub fn run(&mut self, inputs: Vec<(Vec<ArrayRef>, usize)>) -> Result<RecordBatch> {
        for (feed, (arrays, rows)) in self.feeds.iter().zip(inputs) {
            *feed.1.lock() = Some(batch(&feed.0, arrays, rows)?);
        }
        let plan = reset_plan_states(self.plan.clone())?;
        let batches = self.runtime.block_on(collect(plan, self.context.clone()))?;
        Ok(concat_batches(&self.plan.schema(), &batches)?)
    }
}
