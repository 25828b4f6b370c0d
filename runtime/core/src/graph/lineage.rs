//! A copy of the part of the graph that a run needs, with the key under which each step is cached.

use super::{Graph, Node, NodeId, Transform};
use crate::engine::operator::Splits;
use crate::windows::shape::Shape;
use crate::{Error, Result};
use std::collections::HashMap;
use std::sync::Arc;
use xxhash_rust::xxh3::Xxh3;

/// What a collection is made of. Equal lineages have equal contents.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Lineage {
    /// The steps that lead to it.
    pub steps: u128,
    /// The state of the files and recordings that they read.
    pub files: u128,
}

impl Lineage {
    /// That of something made from the collection, which stays cached for as long as that may.
    pub fn part(self, id: u128) -> Lineage {
        let own = combine([self.steps, id]) as u64;
        Lineage {
            steps: Lineage::owner(self.steps) | u128::from(own),
            ..self
        }
    }

    /// The half of `steps` that a collection shares with its parts.
    pub fn owner(steps: u128) -> u128 {
        steps >> 64 << 64
    }
}

pub(crate) fn combine(parts: impl IntoIterator<Item = u128>) -> u128 {
    let mut hasher = Xxh3::new();
    for part in parts {
        hasher.update(&part.to_le_bytes());
    }
    hasher.digest128()
}

#[derive(Clone)]
pub(crate) struct Ancestor {
    pub node: Node,
    /// Positions in the ancestry, all before this one.
    pub inputs: Vec<usize>,
    pub temporary: bool,
    pub lineage: Lineage,
    /// An error if the step cannot work on its inputs, as it may no longer after an edit upstream.
    pub shape: Result<Shape>,
    /// For a source, once it is open.
    pub splits: Option<Arc<dyn Splits>>,
}

impl Ancestor {
    pub fn shape_of(node: &Node, inputs: &[usize], steps: &[Ancestor]) -> Result<Shape> {
        let shape = |&input: &usize| steps[input].shape.as_ref().map_err(Error::clone);
        let shapes: Vec<&Shape> = inputs.iter().map(shape).collect::<Result<_>>()?;
        Shape::of(&node.transform, &shapes)
            .map_err(|why| Error::Invalid(format!("`{}` ({}): {why}", node.title(), node.location)))
    }
}

/// Steps in topological order, without links. Edits to the graph do not change it.
pub(crate) struct Ancestry {
    pub steps: Vec<Ancestor>,
    /// The positions of the collections that were asked for.
    pub targets: Vec<usize>,
}

impl Ancestry {
    pub fn of(graph: &Graph, targets: &[NodeId]) -> Result<Ancestry> {
        let mut steps: Vec<Ancestor> = Vec::new();
        let mut position = HashMap::new();
        let targets: Vec<NodeId> = targets.iter().map(|&id| graph.resolve(id)).collect();
        let mut stack: Vec<NodeId> = targets.iter().rev().copied().collect();
        while let Some(&id) = stack.last() {
            let inputs = graph.inputs(id).into_iter();
            let inputs: Vec<NodeId> = inputs.map(|input| graph.resolve(input)).collect();
            let depth = stack.len();
            stack.extend(inputs.iter().rev().filter(|id| !position.contains_key(*id)));
            if stack.len() > depth {
                continue;
            }
            stack.pop();
            if position.contains_key(&id) {
                continue;
            }
            let node = graph.node(id)?.clone();
            let inputs: Vec<usize> = inputs.iter().map(|input| position[input]).collect();
            let upstream = inputs.iter().map(|&input| steps[input].lineage.steps);
            let lineage = Lineage {
                steps: combine(upstream.chain([node.step])),
                files: 0,
            };
            let shape = Ancestor::shape_of(&node, &inputs, &steps);
            position.insert(id, steps.len());
            steps.push(Ancestor {
                node,
                inputs,
                temporary: graph.is_temporary(id),
                lineage,
                shape,
                splits: None,
            });
        }
        let targets = targets.iter().map(|id| position[id]).collect();
        Ok(Ancestry { steps, targets })
    }

    /// Looks at the sources' files, which completes the lineages. A source that cannot be opened
    /// gets a lineage that nothing is cached under, and the first such error is returned.
    pub fn open(&mut self, workers: usize) -> Result<()> {
        self.open_only(workers, &|_| true)
    }

    /// The same, but a source of files that is not `wanted` is treated as one that cannot be opened.
    pub fn open_only(&mut self, workers: usize, wanted: &dyn Fn(&Ancestor) -> bool) -> Result<()> {
        let mut outcome = Ok(());
        for index in 0..self.steps.len() {
            let step = &self.steps[index];
            let mut files = combine(step.inputs.iter().map(|&i| self.steps[i].lineage.files));
            if let Transform::Stream(pipeline, stream) = &step.node.transform {
                files = crate::streams::recording::stamp(*pipeline, stream);
            } else if let Transform::Read(_, source) = &step.node.transform
                && wanted(step)
            {
                match source.clone().open(workers) {
                    Ok(splits) => {
                        files = splits.stamp();
                        self.steps[index].splits = Some(splits);
                    }
                    Err(error) => outcome = outcome.and(Err(error)),
                }
            }
            self.steps[index].lineage.files = files;
        }
        outcome
    }
}
