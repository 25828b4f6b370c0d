//! The steps that read: files, values in memory, scripts and streams.

use super::Lowering;
use crate::Result;
use crate::engine::emitter::Outlet;
use crate::graph::Transform;
use crate::graph::lineage::Ancestor;
use crate::portable::program::{Form, Kind, Scripted, Step};
use crate::portable::task::{self, Part, Task, Work};
use crate::portable::{Datum, pack, read, stream};
use crate::streams::event_time::Stamping;
use crate::streams::source::Stream;
use crate::test_stream::{Event, Script};
use std::sync::Arc;

impl Lowering<'_, '_> {
    pub(super) fn read(&mut self, own: &Ancestor, is_in_memory: bool) -> Result<usize> {
        let splits = own.splits.clone().expect("sources are open");
        let source = if is_in_memory {
            read::Bounded::Data(
                self.facts
                    .next(|| read::pack_all(&*splits, &*own.node.element))?,
            )
        } else if self.facts.next(|| Ok(splits.stamp()))? == splits.stamp() {
            read::Bounded::Files(splits)
        } else {
            return self.refuse(
                "its files have changed since the job was launched, or a worker sees others",
            );
        };
        let (impulse, ranges) = (self.impulse(), source.ranges(self.spec.parallelism));
        let ranges = if source.count() == 1 {
            self.par_do("(split)", impulse, ranges, Form::Bytes)
        } else {
            // Flink leaves all the restrictions of one element with one worker.
            let pairs = self.par_do("(split)", impulse, ranges, Form::Pair);
            let groups = self.group(pairs);
            self.par_do("(deal)", groups, read::keys(), Form::Bytes)
        };
        let kind = Kind::Read {
            acknowledges: false,
        };
        Ok(self.add(
            "",
            kind,
            &[ranges],
            Work::Read(Arc::new(source)),
            Form::Bytes,
        ))
    }

    pub(super) fn script(&mut self, script: &Script) -> Result<usize> {
        let mut events = Vec::new();
        for event in script {
            events.push(match event {
                Event::Watermark(time) => Scripted::Watermark(*time),
                Event::ProcessingTime(_) => {
                    return self.refuse("a script cannot move a runner's clock");
                }
                Event::Elements(data) => {
                    let mut elements = Vec::new();
                    data.for_each(0..data.len(), |batch, rows| {
                        for row in rows {
                            let datum = Datum::Bytes(pack(batch, row..row + 1)?);
                            elements.push((batch.stamps.time(row), datum));
                        }
                        Ok(())
                    })?;
                    Scripted::Elements(elements)
                }
            });
        }
        if self
            .program
            .steps
            .iter()
            .any(|it| matches!(it.kind, Kind::TestStream(_)))
        {
            return self.refuse("a job can have one test stream");
        }
        self.program.is_streaming = true;
        Ok(self.add("", Kind::TestStream(events), &[], Work::None, Form::Bytes))
    }

    /// Only a source can move a runner's watermark, so the steps up to an `event_time` are parts of it.
    pub(super) fn stream(&mut self) -> Result<usize> {
        let (mut index, mut parts, mut lag) = (self.current, Vec::new(), None);
        let mut readers = self.spec.parallelism;
        let live = loop {
            let Ancestor {
                node,
                inputs,
                shape,
                ..
            } = &self.graph[index];
            let task: Task = match &node.transform {
                Transform::Stream(_, Stream::Live(live)) => break live.clone(),
                Transform::Stream(_, Stream::Saved(..)) => {
                    return self.refuse("only the embedded engine replays a recording");
                }
                Transform::ParDo(par_do) => {
                    // An idle reader also runs these on others' messages, so none may hold any back.
                    if !par_do.nature().is_blind_to_windows
                        || par_do.gathers()
                        || par_do.as_gpu_step().is_some()
                    {
                        readers = 1;
                    }
                    crate::gpu::on_worker(par_do, node, &shape.clone()?)
                }
                Transform::EventTime(event_time) => {
                    lag.get_or_insert(event_time.lag);
                    let event_time = event_time.clone();
                    task::each_batch(move || {
                        let event_time = event_time.clone();
                        Ok(move |input: &mut _, out: &mut Outlet<'_>| {
                            Stamping::stamp(&event_time, input, out);
                            Ok(())
                        })
                    })
                }
                _ => return self.refuse("a test stream has its script's watermark"),
            };
            let (node, work, views) = (node.clone(), Work::ParDo(task), Vec::new());
            parts.insert(0, Part { node, work, views });
            index = inputs[0];
        };
        if live.is_broker && live.kafka.is_none() && !live.info.consumes {
            return self
                .refuse("a job has no subscription of its own; read one, with `.consume()`");
        }
        if live.info.consumes && !self.taken.insert(live.identity) {
            return self.refuse(
                "a source that consumes can have one `event_time`, with all steps after that",
            );
        }
        let kind = Kind::Read {
            acknowledges: live.info.consumes,
        };
        let source = stream::Unbounded::new(live, lag);
        if self.program.steps.iter().any(Step::is_live_read)
            && self.program.can_resume != source.can_resume()
        {
            return self.refuse("only one of the job's sources could go on from a checkpoint");
        }
        (self.program.is_streaming, self.program.can_resume) = (true, source.can_resume());
        let (impulse, shares) = (self.impulse(), source.shares(readers));
        let shares = self.par_do("(split)", impulse, shares, Form::Bytes);
        let step = self.add(
            "",
            kind,
            &[shares],
            Work::Stream(Arc::new(source)),
            Form::Bytes,
        );
        let own = &mut self.program.steps[step].parts;
        own[0].node = self.graph[index].node.clone();
        own.extend(parts);
        Ok(step)
    }
}
