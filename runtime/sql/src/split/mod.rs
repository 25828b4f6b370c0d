//! Splits a plan on streams or windows into the engine's steps, or says why it could never emit.
//!
//! Windows that an input already has apply to every join and aggregation, as in Beam. Those that the query
//! makes are only two more columns, as in standard SQL, so a step after them has to name one of those.

mod aggregate;
mod evaluate;
mod gather;
mod lookup;
mod rowwise;
mod slots;

use crate::tables::Collection;
use crate::whole;
use crate::windows::{Kind, Windowing};
use beamcell::extension::sql::Piece;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DataFusionError, Result, plan_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::utils::grouping_set_to_exprlist;
use datafusion::logical_expr::{
    Expr, FetchType, GroupingSet, Join, JoinType, LogicalPlan, SkipType,
};

const WINDOWS: &str =
    "windows, with `TUMBLE(time, INTERVAL '1' MINUTE)` or with `window_into` in Rust";

/// Whether all the tables that it reads are bounded and in the global window.
pub(crate) fn is_plain(plan: &LogicalPlan) -> bool {
    let search = plan.apply_with_subqueries(|node| match node {
        LogicalPlan::TableScan(scan)
            if Collection::of(scan).is_some_and(|it| !it.0.table.is_plain()) =>
        {
            Ok(TreeNodeRecursion::Stop)
        }
        _ => Ok(TreeNodeRecursion::Continue),
    });
    !matches!(search, Ok(TreeNodeRecursion::Stop))
}

/// The plan has been optimized.
pub(crate) fn split(state: &SessionState, plan: &LogicalPlan) -> Result<Piece> {
    Ok(Splitter { state }.flow(plan)?.piece)
}

/// What a column says of a row's window.
#[derive(Clone, Copy, PartialEq)]
enum End {
    Start,
    End,
    /// One of the keys that each have their own sessions.
    Key(usize),
}

/// Windows that the query made.
struct Windows {
    /// How many keys there are, for sessions.
    keys: usize,
    columns: Vec<Option<End>>,
}

/// A part of the plan.
struct Flow {
    piece: Piece,
    windows: Option<Windows>,
    /// Whether it has rows that later panes replace or add to.
    has_drafts: bool,
}

impl Flow {
    fn of(piece: Piece) -> Flow {
        Flow {
            piece,
            windows: None,
            has_drafts: false,
        }
    }

    /// `plan` is the node whose output this is.
    fn end(&self, expr: &Expr, plan: &LogicalPlan) -> Option<End> {
        match expr {
            Expr::Alias(alias) => self.end(&alias.expr, plan),
            Expr::Column(it) => {
                self.windows.as_ref()?.columns[plan.schema().maybe_index_of_column(it)?]
            }
            _ => None,
        }
    }

    /// Refuses a step that could never emit. It puts rows together only where they agree in `keys`.
    fn check_keys(&self, step: &str, keys: &[Expr], plan: &LogicalPlan) -> Result<()> {
        if self.has_drafts {
            return plan_err!(
                "{step} would take in early or late panes of an earlier step as if they were \
                 final; use a window without such triggers"
            );
        }
        let has = |end| keys.iter().any(|key| self.end(key, plan) == Some(end));
        // Sessions of several keys can share one end.
        let is_one_window = |it: &Windows| {
            has(End::Start) && has(End::End)
                || (has(End::Start) || has(End::End)) && (0..it.keys).all(|key| has(End::Key(key)))
        };
        match self.windows.as_ref().is_none_or(is_one_window) {
            true => Ok(()),
            false => plan_err!(
                "{step} spans all the windows of a stream, so it would never emit; add the \
                 window's start or end to it, and for sessions both"
            ),
        }
    }
}

struct Splitter<'a> {
    state: &'a SessionState,
}

impl Splitter<'_> {
    fn flow(&self, plan: &LogicalPlan) -> Result<Flow> {
        if is_plain(plan) {
            return whole::piece(self.state, plan).map(Flow::of);
        }
        let inputs = plan.inputs();
        let flows = inputs.iter().map(|input| self.flow(input));
        let flows: Vec<Flow> = flows.collect::<Result<_>>()?;
        let piece = self.piece(plan, &flows)?;
        let is_grouping = matches!(plan, LogicalPlan::Aggregate(_));
        Ok(Flow {
            has_drafts: flows.iter().any(|it| it.has_drafts)
                || is_grouping && piece.has_many_panes(),
            windows: windows(plan, &flows),
            piece,
        })
    }

    fn piece(&self, plan: &LogicalPlan, flows: &[Flow]) -> Result<Piece> {
        let pieces = || {
            flows
                .iter()
                .map(|flow| flow.piece.clone())
                .collect::<Vec<_>>()
        };
        let (state, inputs) = (self.state, plan.inputs());
        let input = || flows[0].piece.clone();
        match plan {
            LogicalPlan::TableScan(scan) => {
                let (collection, columns) = Collection::of(scan).expect("it is not plain");
                Ok(rowwise::select(collection.read(&columns)?, plan))
            }
            LogicalPlan::SubqueryAlias(_) => Ok(input()),
            LogicalPlan::Projection(it) => rowwise::project(state, input(), plan, &it.expr),
            LogicalPlan::Filter(it) => rowwise::filter(state, input(), plan, &it.predicate),
            LogicalPlan::Unnest(_) => Ok(lookup::unnest(state, input(), plan)),
            LogicalPlan::Union(_) => {
                let renamed = pieces().into_iter().map(|it| rowwise::rename(it, plan));
                Piece::flatten(renamed.collect()).map_err(DataFusionError::Plan)
            }
            LogicalPlan::Join(join) => self.join(plan, join, flows),
            LogicalPlan::Aggregate(it) => {
                let (keys, is_simple) = (it.group_expr.clone(), aggregate::can_combine(it));
                // Grouping sets have to have the window's end in every set.
                let keys = match &keys[..] {
                    [Expr::GroupingSet(GroupingSet::GroupingSets(sets))] => {
                        let common = sets[0]
                            .iter()
                            .filter(|it| sets.iter().all(|set| set.contains(it)));
                        common.cloned().collect()
                    }
                    _ => keys,
                };
                flows[0].check_keys("GROUP BY or DISTINCT", &keys, inputs[0])?;
                if input().is_endless() && !input().has_many_panes() {
                    return plan_err!(
                        "a stream never ends, so aggregating all of it would never emit; group it by {WINDOWS}"
                    );
                }
                match is_simple {
                    true => aggregate::piece(state, input(), it),
                    false => self.by_window("ROLLUP, CUBE or an ordered aggregate", plan, pieces()),
                }
            }
            LogicalPlan::Window(it) => {
                for function in &it.window_expr {
                    if let Expr::WindowFunction(function) = function.clone().unalias() {
                        flows[0].check_keys(
                            "PARTITION BY",
                            &function.params.partition_by,
                            inputs[0],
                        )?;
                    }
                }
                self.by_window("an analytic function", plan, pieces())
            }
            LogicalPlan::Sort(it) => {
                // Windows close in the order of their ends.
                let first = it.expr.first().filter(|first| first.asc);
                let first = first.map(|first| first.expr.clone());
                flows[0].check_keys("ORDER BY, by its first key,", first.as_slice(), inputs[0])?;
                self.by_window("ORDER BY", plan, pieces())
            }
            LogicalPlan::Limit(_) if flows[0].windows.is_none() && !input().is_endless() => {
                self.by_window("LIMIT", plan, pieces())
            }
            LogicalPlan::Limit(it) => match (it.get_skip_type()?, it.get_fetch_type()?) {
                (SkipType::Literal(skip), FetchType::Literal(fetch)) => Ok(rowwise::limit(
                    input(),
                    skip..skip.saturating_add(fetch.unwrap_or(usize::MAX)),
                )),
                _ => plan_err!("LIMIT and OFFSET take numbers"),
            },
            _ if let Some(windowing) = Windowing::of(plan) => {
                let piece = rowwise::window_into(state, input(), plan, windowing)?;
                match windowing.kind {
                    Kind::Sliding { .. } => Ok(piece),
                    Kind::Sessions { .. } if piece.has_many_panes() => plan_err!(
                        "SESSION takes no early or late panes; for those, use `Window::sessions` in Rust"
                    ),
                    Kind::Sessions { .. } => gather::sessions(state, piece, plan, windowing),
                }
            }
            other => plan_err!(
                "this cannot run on a stream or in windows: {}",
                other.display()
            ),
        }
    }

    /// A step that DataFusion runs on each window's rows, when the window closes.
    fn by_window(&self, step: &str, plan: &LogicalPlan, inputs: Vec<Piece>) -> Result<Piece> {
        if inputs.iter().any(Piece::is_endless) {
            plan_err!(
                "a stream never ends, so {step} on all of it would never emit; give it {WINDOWS}"
            )
        } else if inputs.iter().any(Piece::merges) {
            plan_err!("{step} cannot work in sessions that have not been grouped by key yet")
        } else if inputs.iter().any(Piece::has_many_panes) {
            plan_err!("{step} needs each window whole, so it takes no early or late triggers")
        } else {
            gather::by_window(self.state, inputs, plan)
        }
    }

    fn join(&self, plan: &LogicalPlan, join: &Join, flows: &[Flow]) -> Result<Piece> {
        use JoinType::*;
        let [left, right] = [&flows[0], &flows[1]];
        let table = match (is_plain(&join.left), is_plain(&join.right), join.join_type) {
            (false, true, Inner | Left | LeftSemi | LeftAnti | LeftMark) => 1,
            (true, false, Inner | Right | RightSemi | RightAnti | RightMark) => 0,
            (false, false, _) => {
                let is_on_window =
                    |(a, b): &&(Expr, Expr)| left.end(a, &join.left) == right.end(b, &join.right);
                if left.windows.is_some() && right.windows.is_some() {
                    let keys = join.on.iter().filter(is_on_window).map(|it| it.0.clone());
                    left.check_keys(
                        "the join's condition",
                        &keys.collect::<Vec<_>>(),
                        &join.left,
                    )?;
                }
                return self.by_window(
                    "a join",
                    plan,
                    vec![left.piece.clone(), right.piece.clone()],
                );
            }
            _ => {
                return plan_err!(
                    "the join keeps rows of a table for what a stream does or does not bring, so it \
                     would never emit; select from the stream, with an inner or a left join"
                );
            }
        };
        let (rows, stream) = (flows[table].piece.clone(), flows[1 - table].piece.clone());
        lookup::join(self.state, plan, join, table, rows, stream)
    }
}

/// Follows the ends of the query's own windows through a node.
fn windows(plan: &LogicalPlan, flows: &[Flow]) -> Option<Windows> {
    let (inputs, len) = (plan.inputs(), plan.schema().fields().len());
    if let Some(Windowing { keys, input, .. }) = Windowing::of(plan) {
        let key = |column| {
            keys.iter()
                .position(|key| key.try_as_col() == Some(&column))
        };
        let own = input.schema().columns().into_iter().map(key);
        let columns = own.map(|key| key.map(End::Key));
        return Some(Windows {
            keys: keys.len(),
            columns: columns.chain([Some(End::Start), Some(End::End)]).collect(),
        });
    }
    let first = flows.iter().find_map(|flow| flow.windows.as_ref())?;
    let of_exprs = |all: Vec<&Expr>| all.iter().map(|it| flows[0].end(it, inputs[0])).collect();
    let mut columns: Vec<Option<End>> = match plan {
        LogicalPlan::Projection(it) => of_exprs(it.expr.iter().collect()),
        LogicalPlan::Aggregate(it) => of_exprs(grouping_set_to_exprlist(&it.group_expr).ok()?),
        LogicalPlan::SubqueryAlias(_) | LogicalPlan::Union(_) => {
            let end = |flow: &Flow, column: usize| flow.windows.as_ref()?.columns[column];
            let is_common = |column, it| flows.iter().all(|flow| end(flow, column) == Some(it));
            let own = first.columns.iter().enumerate();
            own.map(|(column, end)| end.filter(|&it| is_common(column, it)))
                .collect()
        }
        _ => {
            let columns = plan.schema().columns().into_iter().map(Expr::Column);
            let sides = || flows.iter().zip(&inputs);
            columns
                .map(|it| sides().find_map(|(flow, input)| flow.end(&it, input)))
                .collect()
        }
    };
    columns.resize(len, None);
    let keys = first.keys;
    Some(Windows { keys, columns })
}
