//! SQL over collections. A program calls `beamcell_sql::register()` first; a notebook need not.
//!
//! A query is one node of the graph. It is planned when a run needs it, against the columns that its
//! inputs then have, and for that run it is replaced by the steps of its plan.

mod convert;
mod expand;
#[doc(hidden)]
pub(crate) mod extension;
#[doc(hidden)]
mod frames;
mod function;
#[doc(hidden)]
mod piece;
pub(crate) mod remote;
mod steps;

pub(crate) use expand::{columns_of_rows, expand, frames_of, known_columns};
pub(crate) use frames::Frames;
pub use function::{Arguments, SqlFunction, aggregate, function};

use crate::batch::elements_of;
use crate::display::or_fail;
use crate::engine::plan::Need;
use crate::graph::lineage::{Ancestry, Lineage};
use crate::graph::{self, GRAPH, NodeId, Transform};
use crate::{AnyCollection, PCollection, Pipeline, Query, Result, Row, Window};
use extension::{Planned, SQL};
use parking_lot::Mutex;
use std::sync::Arc;

/// A query, and what the names in it stand for.
///
/// ```no_run
/// # use beamcell::prelude::*;
/// # let p = Pipeline::new();
/// let (rides, zones) = (p.read_table("rides.csv"), p.read_table("zones.csv"));
/// let both = sql::query("SELECT * FROM rides JOIN zones USING (zone)")
///     .table("rides", rides)
///     .table("zones", zones)
///     .build();
/// ```
#[must_use]
pub struct SqlQuery {
    text: String,
    tables: Vec<(String, AnyCollection)>,
    functions: Vec<(String, SqlFunction)>,
    pipeline: Option<Pipeline>,
}

/// Starts a query on several tables, or with functions of your own.
pub fn query(text: impl AsRef<str>) -> SqlQuery {
    SqlQuery {
        text: text.as_ref().to_owned(),
        tables: Vec::new(),
        functions: Vec::new(),
        pipeline: None,
    }
}

/// The pipelines of queries that were given none. A program's pipelines have no names to tell them by.
static MADE_UP: Mutex<Vec<Pipeline>> = Mutex::new(Vec::new());

fn make_up_pipeline() -> Pipeline {
    let pipeline = Pipeline::new();
    MADE_UP.lock().push(pipeline);
    pipeline
}

/// A query in the graph. Its inputs are its tables.
pub(crate) struct Step {
    text: String,
    tables: Vec<String>,
    functions: Vec<(String, SqlFunction)>,
    /// For a query with no table.
    pub pipeline: Option<Pipeline>,
    planned: Mutex<Option<(Lineage, Arc<Planned>)>>,
}

impl Step {
    fn last_plan(&self) -> Option<Arc<Planned>> {
        self.planned.lock().as_ref().map(|it| it.1.clone())
    }

    /// The windows that the query itself gives its result, once it has been planned.
    pub fn own_window(&self) -> Option<Window> {
        self.last_plan()?.result.own_window()
    }
}

impl SqlQuery {
    /// Lets the query read the collection under this name.
    pub fn table<T>(self, name: &str, collection: PCollection<T>) -> SqlQuery {
        self.any_table(name, collection.erased())
    }

    #[doc(hidden)]
    pub fn any_table(mut self, name: &str, collection: AnyCollection) -> SqlQuery {
        self.tables.retain(|table| table.0 != name);
        self.tables.push((name.to_owned(), collection));
        self
    }

    /// Lets the query call a [`function`] or an [`aggregate`] under this name.
    pub fn function(mut self, name: &str, function: &SqlFunction) -> SqlQuery {
        self.functions.push((name.to_owned(), function.clone()));
        self
    }

    /// Adds the query to the graph. A mistake in it fails the cell: at once, unless a table is a bounded
    /// collection of `Row`s, whose columns are known only when it is read.
    #[track_caller]
    #[inline(never)]
    pub fn build(mut self) -> PCollection<Row> {
        // The driver has checked a worker's queries, and the parser reads a file to measure its stack.
        let is_checked = crate::worker::is_replaying();
        if !is_checked {
            or_fail(SQL.get().and_then(|sql| sql.names(&self.text)));
        }
        let graph = GRAPH.lock();
        // The last input decides the pipeline, and a table of constants has one of its own.
        self.tables.sort_by_key(|table| {
            let (own, named) = (graph.pipeline(table.1.0), &graph.statements.pipeline_names);
            let is_made_up = own.as_ref().is_ok_and(|own| MADE_UP.lock().contains(own));
            (
                named.iter().any(|it| own.as_ref() == Ok(&it.1)),
                !is_made_up,
            )
        });
        let (tables, inputs): (Vec<String>, Vec<NodeId>) =
            self.tables.into_iter().map(|it| (it.0, it.1.0)).unzip();
        let ancestry = Ancestry::of(&graph, &inputs);
        drop(graph);
        let ancestry = or_fail(ancestry);
        let mut steps = ancestry.targets.iter().map(|&it| &ancestry.steps[it]);
        // Later steps are checked against a stream's windows as they are built.
        let can_check = (steps.clone()).any(|it| it.shape.as_ref().is_ok_and(|it| it.is_stream))
            || steps.all(|it| !it.node.element.same_type(&*elements_of::<Row>()));
        let own = || self.pipeline.unwrap_or_else(make_up_pipeline);
        let step = Step {
            pipeline: inputs.is_empty().then(own),
            text: self.text,
            tables,
            functions: self.functions,
            planned: Mutex::default(),
        };
        let transform = Transform::Sql(Arc::new(step));
        let node = graph::add("sql", &inputs, elements_of::<Row>(), transform);
        if can_check && !is_checked {
            or_fail(Query::of_nodes(&[node]).run(Need::Plan));
        }
        PCollection::new(node)
    }
}

impl<T> PCollection<T> {
    /// A query on this collection, which it calls `PCOLLECTION`.
    ///
    /// ```no_run
    /// # use beamcell::prelude::*;
    /// let total = Pipeline::new().create([1, 2]).sql("SELECT SUM(value) FROM PCOLLECTION");
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    #[track_caller]
    pub fn sql(self, text: &str) -> PCollection<Row> {
        query(text).any_table("PCOLLECTION", self.erased()).build()
    }
}

impl Pipeline {
    /// A query with no table, such as a list of `VALUES`.
    ///
    /// ```no_run
    /// # use beamcell::prelude::*;
    /// let two = Pipeline::new().sql("VALUES (1), (2)");
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    #[track_caller]
    pub fn sql(self, text: &str) -> PCollection<Row> {
        let pipeline = Some(self);
        SqlQuery {
            pipeline,
            ..query(text)
        }
        .build()
    }
}

/// The columns of a query's tables and of its result, and its plan. Empty for any other collection.
pub fn explain(result: PCollection<Row>) -> Result<String> {
    Query::of_nodes(&[result.node]).run(Need::Plan)?;
    let graph = GRAPH.lock();
    Ok(match &graph.node(graph.resolve(result.node))?.transform {
        Transform::Sql(step) => step.last_plan().map(|it| it.explanation.clone()),
        _ => None,
    }
    .unwrap_or_default())
}

/// The tables that a query reads, and the functions that it calls.
#[doc(hidden)]
pub fn names(text: &str) -> Result<extension::Names> {
    SQL.get()?.names(text)
}

/// The names of a collection's columns, as far as they are known without running anything.
#[doc(hidden)]
pub fn column_names(collection: AnyCollection) -> Vec<String> {
    let ancestry = Ancestry::of(&GRAPH.lock(), &[collection.0]);
    ancestry.map(known_columns).unwrap_or_default()
}
