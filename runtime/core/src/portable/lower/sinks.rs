//! The steps that write: files, results and streams.

use super::Lowering;
use crate::engine::operator::Sink;
use crate::graph::Transform;
use crate::portable::program::Form;
use crate::portable::task;
use crate::portable::write::{self, Target};
use crate::{Result, Trigger, Window};
use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

impl Lowering<'_, '_> {
    pub(super) fn targets(&mut self, indexes: &[usize]) -> Result<Vec<Target>> {
        let (mut targets, mut names, mut destinations) = (Vec::new(), Vec::new(), HashSet::new());
        for &index in indexes {
            self.current = index;
            let (sink, index) = match &self.graph[index].node.transform {
                Transform::Write(sink) => (Some(sink.clone()), self.graph[index].inputs[0]),
                _ => (None, index),
            };
            let (shape, input) = (self.graph[index].shape.clone()?, self.collection(index)?);
            let destination = sink.as_ref().and_then(|sink| sink.destination());
            if destination
                .as_ref()
                .is_some_and(|it| !destinations.insert(it.clone()))
            {
                return self.refuse("another sink writes to the same path");
            }
            let beside =
                |path: &String| Path::new(path).with_file_name(format!(".{}", self.spec.id));
            let (results, wanted) = self
                .spec
                .results
                .clone()
                .unwrap_or((Default::default(), usize::MAX));
            let target = Target {
                folder: destination.as_ref().map_or(results, beside),
                element: self.graph[index].node.element.clone(),
                window: shape.window.clone(),
                sink: sink.clone(),
            };
            // A worker in another folder would write elsewhere, and its step's name then differs.
            let place = destination
                .as_deref()
                .map_or(String::new(), |it| format!("(to {it})"));
            match sink {
                Some(sink) if destination.is_none() => {
                    self.par_do("", input, write::publish(sink, target), Form::Bytes);
                }
                Some(sink) if shape.is_recorded => {
                    self.write_stream(&place, input, sink, target)?
                }
                None if shape.is_recorded => {
                    return self
                        .refuse("a stream never ends there; give it a sink, and run the pipeline");
                }
                _ => {
                    let spool = write::spool(targets.len(), target.clone(), wanted);
                    let spooled = self.par_do(&place, input, spool, Form::Pair);
                    names.push(self.globally(spooled));
                    targets.push(target);
                }
            }
        }
        if !targets.is_empty() {
            let groups = self.group_with(write::seed(), names);
            self.par_do(
                "(commit)",
                groups,
                write::commit(targets.clone()),
                Form::Bytes,
            );
        }
        Ok(targets)
    }

    fn write_stream(
        &mut self,
        place: &str,
        input: usize,
        sink: Arc<dyn Sink>,
        target: Target,
    ) -> Result<()> {
        target.begin(&*sink, true)?;
        let window = Window {
            trigger: Trigger::default(),
            accumulates: false,
            is_merged: true,
            ..target.window.clone()
        };
        let sealed = self.par_do("(before)", input, write::sealed(false), Form::Pair);
        let sealed = self.rewindow(sealed, task::identity(), window);
        let groups = self.group(sealed);
        self.par_do(place, groups, write::write_panes(sink, target), Form::Bytes);
        Ok(())
    }
}
