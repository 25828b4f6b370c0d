//! Turns the graph's steps into Beam's primitives, or says why a runner cannot do one.

mod sinks;
mod sources;

use super::program::{Form, Kind, Program, Step};
use super::spec::{Facts, Spec};
use super::task::{self, Part, Task, Work};
use super::write::{self, Target};
use super::{Datum, grouping, state};
use crate::batch::{Elements, elements_of};
use crate::engine::emitter::Outlet;
use crate::engine::job::{Job, Request};
use crate::engine::ordered::OnRunner;
use crate::engine::plan::Need;
use crate::engine::side_input::ViewFn;
use crate::engine::window_into::WindowInto;
use crate::graph::lineage::{Ancestor, Ancestry};
use crate::graph::{Node, Transform};
use crate::streams::source::Stream;
use crate::windows::Assigner;
use crate::windows::shape::Shape;
use crate::{Error, Result, Window, cache, sql};
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

struct Lowering<'a, 'f> {
    graph: &'a [Ancestor],
    spec: &'a Spec,
    facts: &'a mut Facts<'f>,
    program: Program,
    /// By position in the graph, the step that gives the collection.
    lowered: HashMap<usize, usize>,
    /// The graph's step that new ones are named for.
    current: usize,
    /// The sources that only one step may read, and one does.
    taken: HashSet<u128>,
}

/// Also gives the collections that go through a hidden folder.
pub(super) fn lower(
    mut ancestry: Ancestry,
    spec: &Spec,
    facts: &mut Facts<'_>,
) -> Result<(Program, Vec<Target>)> {
    ancestry.open(spec.parallelism)?;
    let shared = std::cell::RefCell::new(&mut *facts);
    let recall = |find: &dyn Fn() -> Result<_>| shared.borrow_mut().next(find);
    let ancestry = sql::expand(&ancestry, &compute, Some(&recall))?.unwrap_or(ancestry);
    let mut lowering = Lowering {
        graph: &ancestry.steps,
        program: Program {
            steps: Vec::new(),
            is_streaming: false,
            can_resume: false,
        },
        lowered: HashMap::new(),
        current: 0,
        taken: HashSet::new(),
        spec,
        facts,
    };
    let targets = lowering.targets(&ancestry.targets)?;
    Ok((lowering.program, targets))
}

/// A query on `Row`s whose columns nothing declares has to see them first, on the embedded engine.
fn compute(ancestry: Ancestry) -> Result<cache::Cached> {
    let job = Job::start(Request {
        ancestry,
        need: Need::All,
        keep: false,
        streams: Default::default(),
    });
    job.wait(|| {}).inspect_err(|_| job.cancel())?;
    Ok(job.take_answers().remove(0).result)
}

fn data() -> Arc<dyn Elements> {
    elements_of::<Datum>().into()
}

impl Lowering<'_, '_> {
    fn node(&self) -> &Node {
        &self.graph[self.current].node
    }

    fn refuse<T>(&self, why: &str) -> Result<T> {
        let (title, location) = (self.node().title(), self.node().location);
        Err(Error::Invalid(format!(
            "`{title}` ({location}) cannot run on a runner: {why}"
        )))
    }

    fn refuse_lossy(&self, element: &dyn Elements) -> Result<()> {
        cache::refuse_lossy(element)
            .or_else(|why| self.refuse(&format!("its data has to travel, and {why}")))
    }

    /// Adds a step with the windows of its input. Its output is `Datum`s, unless it has an `element`.
    fn add(&mut self, role: &str, kind: Kind, inputs: &[usize], work: Work, form: Form) -> usize {
        let input = inputs.first().map(|&it| &self.program.steps[it]);
        let number = self.program.steps.len();
        let part = Part {
            node: Node {
                element: data(),
                ..self.node().clone()
            },
            views: Vec::new(),
            work,
        };
        self.program.steps.push(Step {
            name: format!("{number} {} {role}", self.node().title())
                .trim_end()
                .into(),
            window: input.map_or_else(Window::global, |it| it.window.clone()),
            is_stream: input.is_some_and(|it| it.is_stream),
            inputs: inputs.to_vec(),
            sides: Vec::new(),
            parts: vec![part],
            kind,
            form,
        });
        number
    }

    fn par_do(&mut self, role: &str, input: usize, task: Task, form: Form) -> usize {
        self.add(role, Kind::ParDo, &[input], Work::ParDo(task), form)
    }

    fn impulse(&mut self) -> usize {
        self.add("(start)", Kind::Impulse, &[], Work::None, Form::Bytes)
    }

    fn group(&mut self, input: usize) -> usize {
        let step = self.add(
            "(shuffle)",
            Kind::GroupByKey,
            &[input],
            Work::None,
            Form::Group,
        );
        let window = &mut self.program.steps[step].window;
        (window.trigger, window.is_merged) = (window.trigger.continuation(), true);
        step
    }

    /// Groups the pairs of all the inputs, and one more, so that there is a group in any case.
    fn group_with(&mut self, seed: Datum, mut inputs: Vec<usize>) -> usize {
        let emit = move |_, _, context, out: &mut Outlet<'_>| {
            out.emit_datum(context, seed.clone());
            Ok(())
        };
        let (impulse, task) = (self.impulse(), task::each_datum(move || Ok(emit.clone())));
        inputs.push(self.par_do("(seed)", impulse, task, Form::Pair));
        let is_stream = inputs.iter().any(|&it| self.program.steps[it].is_stream);
        let all = self.add("(flatten)", Kind::Flatten, &inputs, Work::None, Form::Pair);
        self.program.steps[all].is_stream = is_stream;
        self.group(all)
    }

    fn rewindow(&mut self, input: usize, task: Task, window: Window) -> usize {
        let step = self.add(
            "(window)",
            Kind::WindowInto,
            &[input],
            Work::ParDo(task),
            Form::Pair,
        );
        self.program.steps[step].window = window;
        step
    }

    fn globally(&mut self, input: usize) -> usize {
        self.rewindow(
            input,
            Arc::new(WindowInto(Assigner::Global)),
            Window::global(),
        )
    }

    /// Makes `step` the one that gives the current collection.
    fn gives(&mut self, step: usize, shape: &Shape) -> usize {
        let (node, own) = (self.node().clone(), &mut self.program.steps[step]);
        let input_window = format!("{:?}", own.window.assigner);
        if matches!(own.kind, Kind::ParDo) && input_window != format!("{:?}", shape.window.assigner)
        {
            own.kind = Kind::WindowInto;
        }
        (own.window, own.is_stream) = (shape.window.clone(), shape.is_stream);
        own.parts.last_mut().expect("a step has a part").node = node;
        step
    }

    fn with_sides(&mut self, step: usize, sides: Vec<(usize, ViewFn)>) -> usize {
        let own = &mut self.program.steps[step];
        (own.sides, own.parts[0].views) = sides.into_iter().unzip();
        step
    }

    fn collection(&mut self, index: usize) -> Result<usize> {
        if let Some(&step) = self.lowered.get(&index) {
            return Ok(step);
        }
        let caller = std::mem::replace(&mut self.current, index);
        let shape = self.graph[index].shape.clone()?;
        self.refuse_lossy(&*self.node().element)?;
        let step = self.transform(&self.graph[index], &shape)?;
        self.lowered.insert(index, step);
        self.current = caller;
        Ok(step)
    }

    fn transform(&mut self, own: &Ancestor, shape: &Shape) -> Result<usize> {
        let input_shape = || self.graph[own.inputs[0]].shape.clone();
        let step = match &own.node.transform {
            Transform::Read(_, source) => self.read(own, source.is_in_memory())?,
            Transform::Stream(_, Stream::Script(script)) => self.script(script)?,
            Transform::Stream(..) | Transform::EventTime(_) => self.stream()?,
            Transform::ParDo(par_do) => {
                let (input, sides) = self.through_gate(own.inputs[0])?;
                let task = crate::gpu::on_worker(par_do, &own.node, shape);
                let step = self.par_do("", input, task, Form::Bytes);
                self.with_sides(step, sides)
            }
            Transform::WindowInto(window) => {
                let (input, task) = (
                    self.collection(own.inputs[0])?,
                    WindowInto(window.assigner.clone()),
                );
                self.add(
                    "",
                    Kind::WindowInto,
                    &[input],
                    Work::ParDo(Arc::new(task)),
                    Form::Bytes,
                )
            }
            Transform::Combine(combine) => {
                let (input_shape, input) = (input_shape()?, self.collection(own.inputs[0])?);
                self.refuse_lossy(&*grouping::entries_of(&mut *combine.clone().table()))?;
                self.program.is_streaming |= input_shape.has_many_panes();
                let before = grouping::before(combine.clone(), input_shape.clone());
                let pairs = self.par_do("(before)", input, before, Form::Pair);
                let groups = match combine.is_global()
                    && input_shape.is_plain()
                    && !input_shape.has_many_panes()
                {
                    true => self.group_with(grouping::seed(&input_shape), vec![pairs]),
                    false => self.group(pairs),
                };
                self.par_do(
                    "",
                    groups,
                    grouping::after(combine.clone(), input_shape),
                    Form::Bytes,
                )
            }
            Transform::Stateful(stateful) => self.stateful(own, stateful.clone().on_runner())?,
            Transform::Flatten | Transform::Link => {
                let mut inputs = Vec::new();
                for &input in &own.inputs {
                    let mut step = self.collection(input)?;
                    // Runners take a flatten's inputs for a set.
                    if inputs.contains(&step) {
                        step = self.par_do("(again)", step, task::identity(), Form::Bytes);
                        self.gives(step, &self.graph[input].shape.clone()?);
                    }
                    inputs.push(step);
                }
                self.add("", Kind::Flatten, &inputs, Work::None, Form::Bytes)
            }
            // A reshuffle. A stream's elements stay where they are.
            Transform::Gate if shape.is_stream => return self.collection(own.inputs[0]),
            Transform::Gate => {
                let input = self.collection(own.inputs[0])?;
                let sealed = self.par_do("(before)", input, write::sealed(true), Form::Pair);
                let global = self.globally(sealed);
                let groups = self.group(global);
                self.par_do("", groups, write::unsealed(), Form::Bytes)
            }
            Transform::Whole(whole) => {
                let sides = own
                    .inputs
                    .iter()
                    .map(|&it| Ok((self.collection(it)?, sql::remote::held())));
                let (sides, impulse) = (sides.collect::<Result<_>>()?, self.impulse());
                let step = self.par_do("", impulse, sql::remote::whole(whole.clone()), Form::Bytes);
                self.with_sides(step, sides)
            }
            Transform::View(_) | Transform::Write(_) | Transform::Sql(_) => {
                unreachable!("they are lowered with the steps around them")
            }
        };
        self.check_window(&shape.window)?;
        Ok(self.gives(step, shape))
    }

    fn check_window(&self, window: &Window) -> Result<()> {
        let lengths = match window.assigner {
            Assigner::Sliding {
                size,
                period,
                offset,
            } => [size, period, offset],
            Assigner::Sessions { gap } => [gap; 3],
            _ => [0; 3],
        };
        match lengths
            .iter()
            .chain([&window.lateness])
            .all(|it| it % 1000 == 0)
        {
            true => Ok(()),
            false => self.refuse("a runner's windows are in whole milliseconds"),
        }
    }

    /// A step's main input, and its side inputs.
    fn through_gate(&mut self, index: usize) -> Result<(usize, Vec<(usize, ViewFn)>)> {
        let (graph, mut sides) = (self.graph, Vec::new());
        let (Transform::Gate, [views @ .., _, _]) =
            (&graph[index].node.transform, &graph[index].inputs[..])
        else {
            return Ok((self.collection(index)?, sides));
        };
        let (views, main) = graph[index].inputs.split_at(views.len() + 1);
        for view in views.iter().map(|&it| &graph[it]) {
            let (Transform::View(view_fn), shape) = (&view.node.transform, view.shape.clone()?)
            else {
                unreachable!("a gate waits for views");
            };
            if shape.has_many_panes() || shape.is_stream && shape.window.is_global() {
                return self.refuse(
                    "its side input changes over time, and a runner gives its values in no order",
                );
            }
            // A runner waits for a window's first element, which may never come.
            if shape.is_recorded
                || shape.is_stream && matches!(shape.window.assigner, Assigner::Custom(..))
            {
                return self
                    .refuse("its side input is a live stream, or a stream in custom windows");
            }
            sides.push((self.collection(view.inputs[0])?, view_fn.clone()));
        }
        Ok((self.collection(main[0])?, sides))
    }

    fn stateful(&mut self, own: &Ancestor, how: OnRunner) -> Result<usize> {
        let last = &self.graph[*own.inputs.last().expect("it has an input")];
        let (shape, element) = (last.shape.clone()?, last.node.element.clone());
        let inputs = own.inputs.iter().map(|&it| self.collection(it));
        Ok(match (how, &inputs.collect::<Result<Vec<_>>>()?[..]) {
            (OnRunner::Keyed(keyed, state), &[input]) => {
                self.refuse_lossy(&*state)?;
                let pairs =
                    self.par_do("(before)", input, state::before(keyed.clone()), Form::Pair);
                self.add(
                    "",
                    Kind::Stateful,
                    &[pairs],
                    Work::Stateful(keyed, element),
                    Form::Bytes,
                )
            }
            (OnRunner::Groups(start), &[input]) => {
                self.program.is_streaming |= shape.has_many_panes();
                let before = sql::remote::before(start.clone(), &shape);
                let pairs = self.par_do("(before)", input, before, Form::Pair);
                let groups = self.group(pairs);
                self.par_do("", groups, sql::remote::after(start, shape), Form::Bytes)
            }
            (OnRunner::InOrder(start), &[table, input]) => {
                let step = self.par_do("", input, sql::remote::lookup(start), Form::Bytes);
                self.with_sides(step, vec![(table, sql::remote::held())])
            }
            _ => return self.refuse("`LIMIT` across windows needs all the rows in one order"),
        })
    }
}
