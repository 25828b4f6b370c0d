//! From a query's text to the pieces that run it.

use crate::arrays::{frame, lenient};
use crate::errors::{carried, suggestion};
use crate::resolve::resolve;
use crate::{arithmetic, dialect, functions, lateral, session, split, syntax, tables, windows};
use beamcell::extension::sql::{Planned, Request};
use beamcell::schema::DataType;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::Schema;
use datafusion::common::{DataFusionError, Result, TableReference};
use datafusion::logical_expr::{Expr, LogicalPlan, Projection};
use datafusion::prelude::{SQLOptions, SessionContext};
use datafusion::sql::sqlparser::ast::Statement;
use std::collections::{BTreeSet, HashSet};
use std::fmt::Write;
use std::sync::Arc;

pub(crate) fn plan(request: &Request<'_>) -> Result<Planned> {
    let mut statement = syntax::parse(request.query)?;
    let session = session::new(!request.tables.iter().all(|table| table.is_plain()));
    let mut explanation = add_tables(&session, &mut statement, request)?;
    for (name, function) in request.functions {
        functions::register(&session, name, function)?;
    }
    let own: Vec<String> = request
        .functions
        .iter()
        .map(|it| it.0.to_lowercase())
        .collect();
    dialect::rewrite(&mut statement, &own)?;

    let state = session.state();
    let plan = resolve(&state, statement).map_err(|error| name_the_table(error, request))?;
    let only_queries = SQLOptions::new()
        .with_allow_ddl(false)
        .with_allow_dml(false);
    only_queries.verify_plan(&plan)?;
    let plan = windows::from_group_by(lateral::unnest_in_place(with_unique_names(plan)?)?)?;
    let plan = (state.analyzer()).execute_and_check(plan, state.config_options(), |_, _| {})?;
    let plan = windows::lower_plain(arithmetic::check_overflow(plan)?)?;
    let plan = state.optimize(&plan)?;

    let schema = lenient(plan.schema().as_arrow());
    describe(&mut explanation, "Result", &schema);
    let _ = write!(explanation, "\n{}", plan.display_indent());
    let empty = frame(RecordBatch::new_empty(schema));
    let columns = empty.columns().map_err(carried)?.into_iter();
    Ok(Planned {
        result: split::split(&state, &plan)?,
        columns: DataType::Struct(columns.map(|it| (it.0, it.1.data_type)).collect()),
        empty,
        explanation,
    })
}

fn describe(out: &mut String, name: &str, schema: &Schema) {
    let columns = schema.fields().iter();
    let columns: Vec<_> = columns
        .map(|it| format!("{} {}", it.name(), it.data_type()))
        .collect();
    let _ = writeln!(out, "{name}({})", columns.join(", "));
}

/// Gives their descriptions. A name that no table has exactly may differ from one in case.
fn add_tables(
    session: &SessionContext,
    query: &mut Statement,
    request: &Request<'_>,
) -> Result<String> {
    let mut descriptions = String::new();
    for name in syntax::names(query)?
        .tables
        .into_iter()
        .collect::<BTreeSet<_>>()
    {
        let all = request.tables.iter();
        let alike: Vec<_> = all
            .filter(|it| it.name.eq_ignore_ascii_case(&name))
            .collect();
        let only = alike.first().filter(|_| alike.len() == 1);
        if let Some(table) = alike.iter().find(|it| it.name == name).or(only) {
            let provider = tables::provider(table)?;
            describe(&mut descriptions, &name, &provider.schema());
            session.register_table(TableReference::bare(name), provider)?;
        }
    }
    Ok(descriptions)
}

fn name_the_table(error: DataFusionError, request: &Request<'_>) -> DataFusionError {
    let Some(diagnostic) = error.iter().next().and_then(DataFusionError::diagnostic) else {
        return error;
    };
    let missing = diagnostic.message.strip_prefix("table '");
    let Some(name) = missing.and_then(|rest| rest.strip_suffix("' not found")) else {
        return error;
    };
    let tables = request.tables.iter().map(|table| &table.name);
    let near = suggestion(name, tables.chain(&request.known).map(String::as_str));
    DataFusionError::Plan(format!("there is no collection `{name}`{near}"))
        .with_diagnostic(diagnostic.clone())
}

/// A row cannot have two columns of one name, so a second `id` becomes `id_1`.
fn with_unique_names(plan: LogicalPlan) -> Result<LogicalPlan> {
    let columns = plan.schema().columns();
    let mut taken: HashSet<String> = columns.iter().map(|it| it.name.clone()).collect();
    if taken.len() == columns.len() {
        return Ok(plan);
    }
    let mut seen = HashSet::new();
    let named = columns.into_iter().map(|column| {
        let mut names = (1..).map(|number| format!("{}_{number}", column.name));
        let is_first = seen.insert(column.name.clone());
        let name = (!is_first).then(|| names.find(|it| taken.insert(it.clone())));
        let name = name.flatten().unwrap_or(column.name.clone());
        Expr::Column(column).alias(name)
    });
    Projection::try_new(named.collect(), Arc::new(plan)).map(LogicalPlan::Projection)
}
