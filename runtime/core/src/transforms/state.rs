//! Steps with state and timers for each key and window.

use super::par_do::checked;
use super::timers::{Domain, Timers};
use crate::batch::{Batch, Elements, elements_of};
use crate::coder::Decoder;
use crate::engine::holding::{Holding, Since};
use crate::engine::ordered::{OnRunner, Ordered, Stateful};
use crate::graph::{self, Transform};
use crate::portable::state::{Alarm, Keyed, Resumed};
use crate::windows::trigger_state::Clock;
use crate::windows::{IntoDuration, Stamps, micros};
use crate::{
    Context, DoResult, Element, Interval, Key, PCollection, Pane, Result, Timestamp, Window,
};
use foldhash::fast::RandomState;
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

/// A step over key-value pairs that keeps a state for each key and window, and can set timers.
/// It sees each key's elements in their source's order, which need not be that of their timestamps.
///
/// ```
/// # use beamcell::prelude::*;
/// struct Numbering;
///
/// impl StatefulDoFn for Numbering {
///     type Key = char;
///     type Value = ();
///     type State = u32;
///     type Output = (char, u32);
///
///     fn process(&self, _: (), scope: &mut KeyScope<Self>) -> DoResult {
///         *scope.state += 1;
///         scope.emit((*scope.key, *scope.state));
///         Ok(())
///     }
/// }
///
/// let letters = Pipeline::new().create([('a', ()), ('b', ()), ('a', ())]);
/// assert_eq!(letters.stateful_par_do(Numbering).to_vec()?, [('a', 1), ('b', 1), ('a', 2)]);
/// # Ok::<(), beamcell::Error>(())
/// ```
pub trait StatefulDoFn: Sized + Send + Sync + 'static {
    /// The keys of its input.
    type Key: Key;
    /// The values of its input.
    type Value: 'static;
    /// Beam's value, bag, map and combining states are fields of this.
    type State: Element + Default;
    /// The elements that it emits.
    type Output: Element;

    /// Takes one of the key's values.
    fn process(&self, value: Self::Value, scope: &mut KeyScope<Self>) -> DoResult;

    /// Called when a timer fires, with that timer's name.
    fn on_timer(&self, _name: &str, _scope: &mut KeyScope<Self>) -> DoResult {
        Ok(())
    }

    /// The last chance to emit what the state holds, before it and its timers are dropped.
    fn on_window_expiry(&self, _scope: &mut KeyScope<Self>) -> DoResult {
        Ok(())
    }

    /// Whether output would be missed if this state and its timers were lost. Until it is not, or the
    /// window expires, a live run does not acknowledge the messages that fed it.
    fn holds_input(&self, _state: &Self::State) -> bool {
        true
    }
}

/// One key in one window, as a [`StatefulDoFn`] sees it.
pub struct KeyScope<'a, D: StatefulDoFn> {
    /// The key whose turn it is.
    pub key: &'a D::Key,
    /// Its state in this window, which starts as the default.
    pub state: &'a mut D::State,
    /// Of the element or the timer. Outputs get it too.
    pub context: Context,
    cell: u64,
    timers: &'a mut Timers,
    outputs: &'a mut Vec<D::Output>,
    stamps: &'a mut Stamps,
}

impl<D: StatefulDoFn> KeyScope<'_, D> {
    /// Adds an element to the step's output.
    pub fn emit(&mut self, output: D::Output) {
        self.stamps.push(self.outputs.len(), self.context);
        self.outputs.push(output);
    }

    /// Fires when the watermark reaches `time`, unless the window expires first. Replaces any timer
    /// of that name.
    pub fn set_timer(&mut self, name: &'static str, time: Timestamp) {
        self.timers
            .set(self.cell, name, Some((Domain::Event, time)));
    }

    /// Fires after this much processing time, unless the window expires first.
    pub fn set_processing_timer(&mut self, name: &'static str, after: impl IntoDuration) {
        let time = self.processing_time().plus_micros(micros(after));
        self.timers
            .set(self.cell, name, Some((Domain::Processing, time)));
    }

    /// Removes the timer of that name, if there is one.
    pub fn clear_timer(&mut self, name: &'static str) {
        self.timers.set(self.cell, name, None);
    }

    /// The watermark of the step's input.
    pub fn watermark(&self) -> Timestamp {
        self.timers.clock.watermark
    }

    /// The time that processing timers go by. In a replay it is that of the recording.
    pub fn processing_time(&self) -> Timestamp {
        self.timers.clock.processing_time
    }
}

struct Shared<D>(D);

type Cell<D> = (
    <D as StatefulDoFn>::Key,
    Interval,
    <D as StatefulDoFn>::State,
    Since,
);

struct Running<D: StatefulDoFn> {
    do_fn: Arc<Shared<D>>,
    window: Window,
    ids: HashMap<(D::Key, Interval), u64, RandomState>,
    cells: HashMap<u64, Cell<D>, RandomState>,
    next_id: u64,
    timers: Timers,
    dropped: u64,
}

impl<D: StatefulDoFn> Stateful for Shared<D> {
    fn start(self: Arc<Self>, window: Window) -> Result<Box<dyn Ordered>> {
        Ok(self.resume(window, None)?)
    }

    fn on_runner(self: Arc<Self>) -> OnRunner {
        OnRunner::Keyed(self, elements_of::<D::State>())
    }
}

impl<D: StatefulDoFn> Keyed for Shared<D> {
    #[cold]
    fn hash_key(&self, input: &dyn Elements, row: usize, mut hasher: &mut dyn Hasher) {
        input.typed::<(D::Key, D::Value)>()[row].0.hash(&mut hasher);
    }

    #[cold]
    fn resume(self: Arc<Self>, window: Window, saved: Option<&[u8]>) -> Result<Box<dyn Resumed>> {
        let mut running = Box::new(Running {
            do_fn: self,
            window,
            ids: HashMap::default(),
            cells: HashMap::default(),
            next_id: 0,
            timers: Timers::new(),
            dropped: 0,
        });
        if let Some(mut from) = saved.map(Decoder::new) {
            running.timers = Timers::decode(&mut from)?;
            while !from.is_empty() {
                let (id, (key, window, state)) = <(u64, (D::Key, _, _))>::deserialize(&mut from)?;
                running.ids.insert((key.clone(), window), id);
                running
                    .cells
                    .insert(id, (key, window, state, Since::default()));
                running.next_id = running.next_id.max(id);
            }
        }
        Ok(running)
    }
}

impl<D: StatefulDoFn> Resumed for Running<D> {
    fn clock(&self) -> Clock {
        self.timers.clock
    }

    fn due(&self, alarm: Alarm) -> Option<Timestamp> {
        self.timers.due(alarm)
    }

    #[cold]
    fn save(&self) -> Result<Option<Vec<u8>>> {
        let mut to = self.timers.encode()?;
        for (id, (key, window, state, _)) in &self.cells {
            (id, (key, window, state)).serialize(&mut to)?;
        }
        Ok((!self.cells.is_empty()).then(|| to.into_bytes()))
    }
}

impl<D: StatefulDoFn> Running<D> {
    fn call(
        &mut self,
        cell: u64,
        context: Context,
        out: &mut Batch,
        method: impl FnOnce(&D, &mut KeyScope<D>) -> DoResult,
    ) -> Result<()> {
        let (key, _, state, since) = self.cells.get_mut(&cell).expect("the cell is open");
        let (timers, outputs, stamps) =
            (&mut self.timers, out.elements.typed_mut(), &mut out.stamps);
        checked(method(
            &self.do_fn.0,
            &mut KeyScope {
                key,
                state,
                context,
                cell,
                timers,
                outputs,
                stamps,
            },
        ))?;
        if *since != Since::default() && !self.do_fn.0.holds_input(state) {
            *since = Since::default();
        }
        Ok(())
    }
}

impl<D: StatefulDoFn> Ordered for Running<D> {
    fn process(&mut self, input: &mut Batch, out: &mut Batch) -> Result<()> {
        for (row, (key, value)) in input
            .elements
            .typed_mut::<(D::Key, D::Value)>()
            .drain(..)
            .enumerate()
        {
            let context = input.stamps.context(row);
            let expiry = self.window.expiry(context.window);
            if expiry <= self.timers.clock.watermark {
                self.dropped += 1;
                continue;
            }
            let cell =
                *self
                    .ids
                    .entry((key, context.window))
                    .or_insert_with_key(|(key, window)| {
                        self.next_id += 1;
                        let cell = (key.clone(), *window, D::State::default(), Since::default());
                        self.cells.insert(self.next_id, cell);
                        self.timers.set_expiry(self.next_id, expiry);
                        self.next_id
                    });
            self.call(cell, context, out, |do_fn, scope| {
                do_fn.process(value, scope)
            })?;
        }
        Ok(())
    }

    fn advance(&mut self, clock: Clock, out: &mut Batch) -> Result<Timestamp> {
        while let Some((domain, time, (cell, name))) = self.timers.next(clock) {
            let Some(&(_, window, ..)) = self.cells.get(&cell) else {
                continue;
            };
            let time = if domain == Domain::Event {
                time
            } else {
                self.timers.clock.watermark
            };
            let timestamp = time.clamp(window.start, window.max_timestamp());
            let context = Context {
                timestamp,
                window,
                pane: Pane::default(),
            };
            self.call(cell, context, out, |do_fn, scope| match name {
                Some(name) => do_fn.on_timer(name, scope),
                None => do_fn.on_window_expiry(scope),
            })?;
            if let Some((key, ..)) = name.is_none().then(|| self.cells.remove(&cell)).flatten() {
                self.ids.remove(&(key, window));
            }
        }
        self.timers.clock = clock;
        Ok(clock.watermark)
    }

    fn dropped(&self) -> u64 {
        self.dropped
    }

    fn holding(&mut self, now: Since) -> Holding {
        let do_fn = &self.do_fn.0;
        let held = self
            .cells
            .values_mut()
            .filter(|it| do_fn.holds_input(&it.2));
        let until_expiry = do_fn.holds_input(&D::State::default());
        Holding::of(held.map(|it| &mut it.3), now, until_expiry)
    }
}

struct Batching<K, V>(usize, std::marker::PhantomData<fn(K, V)>);

impl<K: Key, V: Element> StatefulDoFn for Batching<K, V> {
    type Key = K;
    type Value = V;
    type State = Vec<V>;
    type Output = (K, Vec<V>);

    fn process(&self, value: V, scope: &mut KeyScope<Self>) -> DoResult {
        scope.state.push(value);
        if scope.state.len() >= self.0 {
            self.on_window_expiry(scope)
        } else {
            Ok(())
        }
    }

    fn on_window_expiry(&self, scope: &mut KeyScope<Self>) -> DoResult {
        let values = std::mem::take(scope.state);
        if !values.is_empty() {
            scope.emit((scope.key.clone(), values));
        }
        Ok(())
    }

    fn holds_input(&self, values: &Vec<V>) -> bool {
        !values.is_empty()
    }
}

impl<K, V> PCollection<(K, V)> {
    /// Applies a [`StatefulDoFn`]. It runs on one thread, and its state is held in memory.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// struct RunningTotal;
    ///
    /// impl StatefulDoFn for RunningTotal {
    ///     type Key = char;
    ///     type Value = i32;
    ///     type State = i32;
    ///     type Output = i32;
    ///
    ///     fn process(&self, x: i32, scope: &mut KeyScope<Self>) -> DoResult {
    ///         *scope.state += x;
    ///         scope.emit(*scope.state);
    ///         Ok(())
    ///     }
    /// }
    ///
    /// let pairs = Pipeline::new().create([('a', 1), ('a', 7)]);
    /// assert_eq!(pairs.stateful_par_do(RunningTotal).to_vec()?, [1, 8]);
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    #[track_caller]
    pub fn stateful_par_do<D>(self, do_fn: D) -> PCollection<D::Output>
    where
        D: StatefulDoFn<Key = K, Value = V>,
    {
        let label = crate::display::short_type_name(std::any::type_name::<D>());
        self.stateful_as(&label, do_fn)
    }

    #[track_caller]
    #[inline]
    fn stateful_as<D: StatefulDoFn>(self, label: &str, do_fn: D) -> PCollection<D::Output> {
        let transform = Transform::Stateful(Arc::new(Shared(do_fn)));
        PCollection::new(graph::add(
            label,
            &[self.node],
            elements_of::<D::Output>(),
            transform,
        ))
    }

    /// Each key's values in batches of `size`, and a smaller one when the window expires.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// let batches = Pipeline::new().create([(0, 1), (0, 2), (0, 3)]).group_into_batches(2);
    /// assert_eq!(batches.values().to_vec()?, [vec![1, 2], vec![3]]);
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    #[track_caller]
    pub fn group_into_batches(self, size: usize) -> PCollection<(K, Vec<V>)>
    where
        K: Key,
        V: Element,
    {
        let batching = Batching::<K, V>(size, std::marker::PhantomData);
        self.stateful_as("group_into_batches", batching)
    }
}
