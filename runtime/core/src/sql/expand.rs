//! Replaces each query in a run by the steps of its plan.

use super::convert::ToRows;
use super::extension::{Frame, Origin, Piece, Planned, Request, SQL, Table};
use super::piece::Kind;
use super::{Frames, Step};
use crate::batch::{Elements, elements_of};
use crate::cache::{self, Cached, Stored};
use crate::coder::Encoder;
use crate::columns::columns_as;
use crate::graph::lineage::{Ancestor, Ancestry, Lineage};
use crate::graph::{GRAPH, Node, Transform};
use crate::schema::DataType;
use crate::{Error, Result, Row};
use std::collections::HashMap;
use std::sync::Arc;

/// Computes the one target of an ancestry, and leaves it in the cache.
type Compute<'a> = &'a dyn Fn(Ancestry) -> Result<Cached>;

/// For a runner's job: gives what the function finds of a table's columns, or on a worker, what it
/// found on the driver. Such a plan depends on nothing else that one process has and another lacks.
pub(crate) type Recall<'a> =
    &'a dyn Fn(&dyn Fn() -> Result<(DataType, bool)>) -> Result<(DataType, bool)>;

/// The part of a collection's cache entries that has its columns.
const COLUMNS: u128 = 0;

/// What a query's result is cached under, in Arrow's layout.
pub(crate) fn frames_of(query: Lineage) -> Lineage {
    query.part(u128::MAX)
}

struct Expansion<'a> {
    steps: Vec<Ancestor>,
    /// For the step that gives a query's `Row`s, the one that gives its frames, and an empty one.
    frames: HashMap<usize, (usize, Frame)>,
    /// The steps that read tables, which queries share.
    readers: HashMap<Lineage, usize>,
    compute: Compute<'a>,
    recall: Option<Recall<'a>>,
}

/// The sources have to be open. `None` if there is no query.
pub(crate) fn expand(
    ancestry: &Ancestry,
    compute: Compute<'_>,
    recall: Option<Recall<'_>>,
) -> Result<Option<Ancestry>> {
    let is_query = |step: &Ancestor| matches!(step.node.transform, Transform::Sql(_));
    if !ancestry.steps.iter().any(is_query) {
        return Ok(None);
    }
    let mut expansion = Expansion {
        steps: Vec::new(),
        frames: HashMap::new(),
        readers: HashMap::new(),
        compute,
        recall,
    };
    let mut moved: Vec<usize> = Vec::new();
    for step in &ancestry.steps {
        let mut step = step.clone();
        step.inputs.iter_mut().for_each(|it| *it = moved[*it]);
        match step.node.transform.clone() {
            Transform::Sql(query) => expansion.add_query(step, &query)?,
            _ => {
                step.shape = Ancestor::shape_of(&step.node, &step.inputs, &expansion.steps);
                expansion.steps.push(step);
            }
        }
        moved.push(expansion.steps.len() - 1);
    }
    Ok(Some(Ancestry {
        steps: expansion.steps,
        targets: ancestry.targets.iter().map(|&it| moved[it]).collect(),
    }))
}

impl Expansion<'_> {
    fn add_query(&mut self, mut step: Ancestor, query: &Step) -> Result<()> {
        let known = query.planned.lock().clone();
        let planned = match known.filter(|known| known.0 == step.lineage && self.recall.is_none()) {
            Some((_, planned)) => planned,
            None => Arc::new(self.plan(&step, query)?),
        };
        if self.recall.is_none() {
            *query.planned.lock() = Some((step.lineage, planned.clone()));
        }
        let frames = self.add_piece(&planned.result, &step, &mut 0);
        self.steps[frames].lineage = frames_of(step.lineage);
        self.steps[frames].temporary &= step.temporary;
        step.node.transform = Transform::ParDo(Arc::new(ToRows(planned.columns.clone())));
        (step.inputs, step.shape) = (vec![frames], Ok(planned.result.shape.clone()));
        (self.frames).insert(self.steps.len(), (frames, planned.empty.clone()));
        self.steps.push(step);
        Ok(())
    }

    fn plan(&self, step: &Ancestor, query: &Step) -> Result<Planned> {
        let tables = query.tables.iter().zip(&step.inputs).enumerate();
        let tables = tables.map(|(input, (name, &index))| self.table(name, input, index));
        let tables = tables.collect::<Result<_>>()?;
        let known = GRAPH.lock().statements.collection_names.clone();
        SQL.get()?.plan(Request {
            query: &query.text,
            tables,
            functions: &query.functions,
            known: known.into_iter().map(|it| it.0).collect(),
        })
    }

    /// `count` numbers the query's pieces.
    fn add_piece(&mut self, piece: &Piece, query: &Ancestor, count: &mut u128) -> usize {
        let (transform, inputs, lineage) = match &piece.kind {
            Kind::Table(input, id, convert) => {
                let input = query.inputs[*input];
                let lineage = self.steps[input].lineage.part(*id);
                let known = self.frames.get(&input).map(|it| &it.0);
                if let Some(&known) = known.or(self.readers.get(&lineage)) {
                    return known;
                }
                self.readers.insert(lineage, self.steps.len());
                // Its columns are kept instead, in a third of the memory.
                self.steps[input].temporary |= text_bytes(&self.steps[input]).is_some();
                (Transform::ParDo(convert.clone()), vec![input], lineage)
            }
            Kind::Step(transform) => {
                let inputs = piece.inputs.iter();
                let inputs = inputs.map(|it| self.add_piece(it, query, count)).collect();
                *count += 1;
                (transform.clone(), inputs, query.lineage.part(*count))
            }
        };
        self.steps.push(Ancestor {
            node: Node {
                element: Arc::<Frames>::default(),
                transform,
                ..query.node.clone()
            },
            inputs,
            temporary: true,
            lineage,
            shape: Ok(piece.shape.clone()),
            splits: None,
        });
        self.steps.len() - 1
    }

    fn table(&self, name: &str, input: usize, index: usize) -> Result<Table> {
        let step = &self.steps[index];
        let shape = step.shape.clone()?;
        let files = step.splits.as_ref().and_then(|it| it.parquet_files());
        let (origin, (data_type, is_observed)) = match (self.frames.get(&index), files) {
            (Some((_, empty)), _) => (Origin::Query(empty.clone()), (DataType::Unknown, false)),
            (_, Some(files)) => (Origin::Parquet(files), (DataType::Unknown, false)),
            _ => {
                let find = || self.data_type(index, shape.is_stream);
                let found = self.recall.map_or_else(find, |recall| recall(&find))?;
                if matches!(&found.0, DataType::Struct(fields) if fields.is_empty()) {
                    let why = match shape.is_stream {
                        true => "is a stream whose columns are known only from its rows",
                        false => "has no rows from which to tell its columns",
                    };
                    return Err(Error::Invalid(format!(
                        "`{name}` {why}; give it a struct's type, as `rows_as::<T>()` does"
                    )));
                }
                let columns = columns_as(&[], found.0.clone())?;
                (Origin::Elements(Arc::new(columns)), found)
            }
        };
        let cached = cache::get(step.lineage).filter(|_| self.recall.is_none());
        let is_cached = cached.is_some_and(|it| it.is_whole() && !it.data.is_on_disk());
        let is_small = |bytes| bytes <= crate::options::read(|it| it.memory_budget) / 4;
        Ok(Table {
            name: name.to_owned(),
            is_cached: is_cached || self.recall.is_none() && text_bytes(step).is_some_and(is_small),
            origin,
            input,
            shape,
            data_type,
            is_observed,
        })
    }

    /// Also says whether it took a look at every element.
    fn data_type(&self, index: usize, is_stream: bool) -> Result<(DataType, bool)> {
        let step = &self.steps[index];
        let declared = declared(&*step.node.element);
        if declared.is_complete() {
            return Ok((declared, false));
        }
        if let Some(observed) = remembered(step.lineage.part(COLUMNS)) {
            return Ok((observed, true));
        }
        if let Some(columns) = columns_of_rows(&self.steps, index).filter(DataType::is_complete) {
            return Ok((columns, false));
        }
        if is_stream {
            return Ok((declared, false));
        }
        let result = (self.compute)(Ancestry {
            steps: self.steps[..=index].to_vec(),
            targets: vec![index],
        })?;
        let encoded = (0..result.data.chunks()).map(|chunk| {
            let mut encoder = Encoder::default();
            let encode = |it: &crate::batch::Batch| it.elements.encode(0..it.len(), &mut encoder);
            result.data.with_chunk(chunk, encode)?;
            Ok(encoder.into_bytes())
        });
        let observed = DataType::of(encoded, result.columns.as_ref().unwrap_or(&declared))?;
        let observed = observed.with_nulls_as_text();
        remember(step.lineage.part(COLUMNS), &observed);
        Ok((observed, true))
    }
}

fn text_bytes(step: &Ancestor) -> Option<u64> {
    step.splits.as_ref()?.text_bytes()
}

fn declared(element: &(dyn Elements + 'static)) -> DataType {
    match element.same_type(&*elements_of::<Row>()) {
        true => DataType::Struct(Vec::new()),
        false => element.data_type(),
    }
}

fn remembered(lineage: Lineage) -> Option<DataType> {
    cache::get(lineage)?.columns
}

fn remember(lineage: Lineage, columns: &DataType) {
    let nothing = Stored::from_batch(crate::batch::Batch::new(elements_of::<()>()));
    let mut entry = Cached::new(0, Arc::new(nothing));
    entry.columns = Some(columns.clone());
    cache::put(lineage, entry);
}

/// The columns of `Row`s that have come unchanged from a query or a file.
pub(crate) fn columns_of_rows(steps: &[Ancestor], index: usize) -> Option<DataType> {
    let step = &steps[index];
    remembered(step.lineage).or_else(|| match &step.node.transform {
        Transform::Read(..) => {
            // To infer a file's columns takes a pass over it.
            let lineage = step.lineage.part(COLUMNS + 1);
            let infer = || step.splits.as_ref()?.data_type();
            remembered(lineage).or_else(|| infer().inspect(|it| remember(lineage, it)))
        }
        Transform::Sql(query) => Some(query.last_plan()?.columns.clone()),
        Transform::ParDo(it) if !it.nature().keeps_elements => it.columns(),
        Transform::ParDo(_) | Transform::WindowInto(_) | Transform::EventTime(_) => {
            columns_of_rows(steps, step.inputs[0])
        }
        _ => None,
    })
}

/// The names of the columns of the one target.
pub(crate) fn known_columns(mut ancestry: Ancestry) -> Vec<String> {
    let index = ancestry.targets[0];
    let mut data_type = declared(&*ancestry.steps[index].node.element);
    if !data_type.is_complete() && ancestry.open(1).is_ok() {
        let observed = remembered(ancestry.steps[index].lineage.part(COLUMNS));
        let known = observed.or_else(|| columns_of_rows(&ancestry.steps, index));
        data_type = known.unwrap_or(data_type);
    }
    let columns = columns_as(&[], data_type).unwrap_or_default();
    columns.into_iter().map(|column| column.0).collect()
}
