//! DataFusion's settings, and the functions and syntax that are added to it.

use crate::{arithmetic, functions, windows};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, TimeUnit};
use datafusion::common::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::planner::TypePlanner;
use datafusion::optimizer::Optimizer;
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion::sql::sqlparser::ast;
use std::sync::Arc;
use tokio::runtime::{Builder, Runtime};

/// Beamcell's one kind of time, which is in UTC.
pub(crate) const TIMESTAMP: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);

/// These would turn one step into two that each fire, or move a limit into the windows below it.
const NOT_FOR_SPLITTING: [&str; 2] = ["single_distinct_aggregation_to_group_by", "push_down_limit"];

/// `will_split` says whether the plan is to be split into the engine's steps.
pub(crate) fn new(will_split: bool) -> SessionContext {
    let mut config = SessionConfig::new().with_target_partitions(1);
    let options = config.options_mut();
    options.sql_parser.enable_ident_normalization = false;
    options.sql_parser.collect_spans = true;
    let mut rules = Optimizer::new().rules;
    if will_split {
        options
            .optimizer
            .enable_physical_uncorrelated_scalar_subquery = false;
        rules.retain(|rule| !NOT_FOR_SPLITTING.contains(&rule.name()));
    }
    let mut builder = SessionStateBuilder::new()
        .with_config(config)
        .with_default_features()
        .with_optimizer_rules(rules)
        .with_type_planner(Arc::new(Types))
        .with_relation_planners(vec![Arc::new(windows::TableFunctions)]);
    let planners = builder.expr_planners().get_or_insert_default();
    planners.insert(0, Arc::new(arithmetic::Operands));
    let added = windows::markers().chain(functions::built_in());
    (builder.scalar_functions().get_or_insert_default()).extend(added.map(Arc::new));
    SessionContext::new_with_state(builder.build())
}

/// For work that stays on the calling thread.
pub(crate) fn local_runtime() -> Result<Runtime> {
    Ok(Builder::new_current_thread().build()?)
}

/// `TIMESTAMP` counts microseconds rather than nanoseconds, which would end in the year 2262.
#[derive(Debug)]
struct Types;

impl TypePlanner for Types {
    fn plan_type_field(&self, sql_type: &ast::DataType) -> Result<Option<FieldRef>> {
        let is_ours = matches!(sql_type, ast::DataType::Timestamp(None, _));
        Ok(is_ours.then(|| Arc::new(Field::new("", TIMESTAMP, true))))
    }
}
