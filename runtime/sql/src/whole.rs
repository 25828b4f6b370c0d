//! Has DataFusion run a plan on plain tables, within the engine's budget.

use crate::arrays::{batch, compact, frame, lenient};
use crate::errors::{carried, failed};
use crate::memory::Pool;
use crate::tables::{Collection, Inputs};
use beamcell::extension::sql::{Budget, Frame, Held, Piece, Whole};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::execute_stream;
use futures_util::TryStreamExt;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

/// How often a run looks for an interrupt.
const TICK: Duration = Duration::from_millis(25);
/// Expressions are evaluated by recursion. Only the part of a stack that is used takes memory.
const STACK_BYTES: usize = 256 << 20;

/// Under a small budget batches are smaller, so that a worker has this much for each row of one.
const BYTES_PER_BATCH_ROW: usize = 16 << 10;

type Out<'a> = &'a mut dyn FnMut(Option<Frame>) -> beamcell::Result<()>;

struct Query {
    state: SessionState,
    plan: LogicalPlan,
    /// One for each input.
    tables: Vec<String>,
}

/// The plan has been optimized.
pub(crate) fn piece(state: &SessionState, plan: &LogicalPlan) -> Result<Piece> {
    let mut scanned: BTreeMap<String, (Arc<Collection>, BTreeSet<usize>)> = BTreeMap::new();
    plan.apply_with_subqueries(|node| {
        if let LogicalPlan::TableScan(scan) = node
            && let Some((collection, columns)) = Collection::of(scan)
        {
            let entry = scanned.entry(collection.table.name.clone());
            (entry.or_insert((collection, BTreeSet::new())).1).extend(columns);
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    let inputs = scanned.values().map(|(table, columns)| table.read(columns));
    let inputs = inputs.collect::<Result<_>>()?;
    let query = Query {
        state: state.clone(),
        plan: plan.clone(),
        tables: scanned.into_keys().collect(),
    };
    Ok(Piece::whole(inputs, Arc::new(query)))
}

impl Whole for Query {
    fn run(&self, inputs: Vec<Held>, budget: &Budget, out: Out<'_>) -> beamcell::Result<()> {
        let inputs = Arc::new(Inputs(self.tables.iter().cloned().zip(inputs).collect()));
        let mut has_output = false;
        let mut watched = |frame: Option<Frame>| {
            has_output |= frame.is_some();
            out(frame)
        };
        let is_out_of_memory = |error: &DataFusionError| {
            matches!(error.find_root(), DataFusionError::ResourcesExhausted(_))
        };
        match self.attempt(&inputs, budget, true, &mut watched) {
            // A hash join cannot spill, and one that sorts can.
            Err(error) if is_out_of_memory(&error) && !has_output => {
                self.attempt(&inputs, budget, false, out)
            }
            outcome => outcome,
        }
        .map_err(failed)
    }
}

impl Query {
    fn attempt(
        &self,
        inputs: &Arc<Inputs>,
        budget: &Budget,
        hashes: bool,
        out: Out<'_>,
    ) -> Result<()> {
        let mut config = self.state.config().clone().with_extension(inputs.clone());
        let rows = budget.memory as usize / budget.workers / BYTES_PER_BATCH_ROW;
        let most = config.batch_size();
        config = config.with_batch_size(rows.clamp(most / 16, most));
        let options = config.options_mut();
        // With one partition, DataFusion would never choose the join that sorts.
        options.execution.target_partitions = budget.workers.max(if hashes { 1 } else { 2 });
        options.optimizer.prefer_hash_join = hashes;
        let reserved = &mut options.execution.sort_spill_reservation_bytes;
        *reserved = (*reserved).min(budget.memory as usize / 16 / budget.workers);
        let environment = RuntimeEnvBuilder::new()
            .with_memory_pool(Arc::new(Pool::new(budget.memory as usize)))
            // Or one merge would take all the memory that it could get.
            .with_max_spill_merge_fan_in(8)
            .with_temp_file_path(&budget.spill_dir)
            .with_max_temp_directory_size(budget.disk);
        std::fs::create_dir_all(&budget.spill_dir)?;
        let state = SessionStateBuilder::new_from_existing(self.state.clone())
            .with_config(config)
            .with_runtime_env(environment.build_arc()?)
            .build();
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(budget.workers)
            .thread_name("beamcell worker")
            .thread_stack_size(STACK_BYTES)
            .enable_time()
            .build()?;
        let outcome = runtime.block_on(self.stream(&state, out));
        runtime.shutdown_background();
        outcome
    }

    async fn stream(&self, state: &SessionState, out: Out<'_>) -> Result<()> {
        let plan = state
            .query_planner()
            .create_physical_plan(&self.plan, state);
        let mut batches = execute_stream(plan.await?, state.task_ctx())?;
        let schema = lenient(self.plan.schema().as_arrow());
        loop {
            let next = match tokio::time::timeout(TICK, batches.try_next()).await {
                Err(_) => None,
                Ok(next) => match next? {
                    Some(next) => {
                        let arrays = next.columns().iter().map(compact).collect();
                        Some(frame(batch(&schema, arrays, next.num_rows())?))
                    }
                    None => return Ok(()),
                },
            };
            out(next).map_err(carried)?;
        }
    }
}
