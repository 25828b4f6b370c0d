//! One run of a cell, as its generated code sees it.
//!
//! The code takes the variables that it names, runs its statements in a closure that borrows them,
//! stores the variables that it binds, and gives back what it took, even after a panic.

mod shortcut;

use crate::failure::{self, Failure};
use crate::probe::Facts;
use crate::variables::{Value, Variables};
use beamcell::coder::Decoder;
use beamcell::display::or_fail;
use beamcell::edits::{self, Origin};
use beamcell::{AnyCollection, Error, PCollection, Pipeline};
use beamcell_wire::{self as wire, Finished, Kind, Run, Store, Stored};
use serde::Deserialize;
use std::any::Any;
use std::cell::RefCell;
use std::collections::HashMap;
use std::time::Duration;

thread_local! {
    /// What the running cell has saved so far, which a job that it launches needs too.
    static SNAPSHOTS: RefCell<Vec<(usize, Vec<u8>)>> = const { RefCell::new(Vec::new()) };
}

pub(crate) fn snapshots() -> Vec<(usize, Vec<u8>)> {
    SNAPSHOTS.with_borrow(Vec::clone)
}

pub(crate) fn by_origin(stale: Vec<(wire::StatementId, String)>) -> HashMap<Origin, String> {
    let origin = |((run, statement), why)| (Origin { run, statement }, why);
    stale.into_iter().map(origin).collect()
}

pub struct Cell<'a> {
    run: Run,
    variables: RefCell<&'a mut Variables>,
    finished: RefCell<Finished>,
    /// On a worker, how a message names each statement.
    descriptions: Vec<String>,
}

impl<'a> Cell<'a> {
    pub(crate) fn new(mut run: Run, variables: &'a mut Variables) -> Cell<'a> {
        edits::set_stale(by_origin(std::mem::take(&mut run.stale)));
        edits::refuse_spill(std::mem::take(&mut run.lossy_types));
        edits::set_source_code(std::mem::take(&mut run.source_code));
        let later = std::mem::take(&mut run.later);
        edits::begin(run.id, run.replacing, later, run.rebuilding);
        Cell {
            run,
            variables: RefCell::new(variables),
            finished: RefCell::default(),
            descriptions: Vec::new(),
        }
    }

    pub(crate) fn described(self, descriptions: Vec<String>) -> Cell<'a> {
        Cell {
            descriptions,
            ..self
        }
    }

    pub(crate) fn execute(&self, load: impl FnOnce() -> Result<fn(&Cell<'_>), String>) {
        self.run(|| {
            match &self.run.shortcuts {
                Some(shortcuts) => shortcuts.iter().for_each(|it| self.take_shortcut(it)),
                None => load()?(self),
            }
            Ok(())
        });
    }

    pub(crate) fn finish(self) -> Finished {
        let mut finished = self.finished.into_inner();
        finished.snapshots = SNAPSHOTS.take();
        let made = edits::made_by(self.run.id);
        (finished.lasting, finished.collectors) = (made.lasting, made.collectors);
        let patience = if finished.failure.is_some() { 300 } else { 0 };
        finished.stuck = !edits::settle(Duration::from_millis(patience));
        finished
    }

    /// Runs the statements, and notes how they ended.
    pub fn run(&self, body: impl FnOnce() -> Result<(), Failure>) {
        let mut body = Some(body);
        self.run_erased(&mut || body.take().map_or(Ok(()), |body| body()));
    }

    #[inline(never)]
    fn run_erased(&self, body: &mut dyn FnMut() -> Result<(), Failure>) {
        if let Err(failure) = failure::catch(body) {
            self.finished.borrow_mut().failure.get_or_insert(failure);
        }
    }

    /// Starts a statement. An interrupt ends the cell here at the latest.
    #[inline(never)]
    pub fn enter(&self, statement: usize) {
        or_fail(edits::check_interrupt());
        let (steps, pipelines) = self.run.seeds[statement];
        edits::enter(statement, steps, pipelines);
        self.descriptions
            .get(statement)
            .inspect(|it| beamcell::worker::reach(it));
    }

    #[cold]
    fn missing(&self, load: usize) -> ! {
        let name = &self.run.loads[load].name;
        let message = format!("`{name}` has no value of its type; run the cell that defines it");
        or_fail(Err(Error::Stale(message)))
    }

    /// A handle of this run's own to a collection, through which it will follow edits.
    pub fn collection<T>(&self, load: usize) -> PCollection<T> {
        self.link(load).assume()
    }

    #[inline(never)]
    fn link(&self, load: usize) -> AnyCollection {
        let mut variables = self.variables.borrow_mut();
        let collection = variables.collection(self.run.loads[load].slot);
        let link = edits::link(collection.unwrap_or_else(|| self.missing(load)));
        variables.links.insert((self.run.id, load), link);
        link
    }

    /// Takes a variable's value out of the notebook.
    #[inline(never)]
    pub fn take<T: 'static>(&self, load: usize) -> T {
        match self.take_erased(load).downcast() {
            Ok(value) => *value,
            Err(_) => self.missing(load),
        }
    }

    #[inline(never)]
    fn take_erased(&self, load: usize) -> Box<dyn Any> {
        self.finished.borrow_mut().consumed.push(load);
        match (self.variables.borrow_mut().values).remove(&self.run.loads[load].slot) {
            Some(Value::Other(value)) => value,
            _ => self.missing(load),
        }
    }

    /// A clone of a variable's value, for a cell that moves it.
    #[inline(never)]
    pub fn copy<T: Clone + 'static>(&self, load: usize) -> T {
        let variables = self.variables.borrow();
        let value = match variables.values.get(&self.run.loads[load].slot) {
            Some(Value::Other(value)) => value.downcast_ref::<T>(),
            _ => None,
        };
        value.unwrap_or_else(|| self.missing(load)).clone()
    }

    /// A `mut` variable's value: a clone if the cell changes it, so that it can run again.
    pub fn take_mut<T: Clone + 'static>(&self, load: usize) -> T {
        match self.run.loads[load].changed {
            Some(_) => self.copy(load),
            None => self.take(load),
        }
    }

    /// Puts a value that was lost with the last host back in its slot.
    pub fn restore<T: Deserialize<'static> + 'static>(&self, load: usize) {
        let value = Box::new(or_fail(T::deserialize(&mut self.saved(load))));
        self.put_back(load, value);
    }

    /// The bytes are leaked, since a `&'static str` goes on pointing into them.
    #[inline(never)]
    fn saved(&self, load: usize) -> Decoder<'static> {
        let bytes = self.run.loads[load].saved.clone();
        Decoder::new(bytes.unwrap_or_else(|| self.missing(load)).leak())
    }

    /// Returns what `take` took.
    #[inline(never)]
    pub fn put_back(&self, load: usize, value: Box<dyn Any>) {
        self.finished.borrow_mut().consumed.retain(|&it| it != load);
        let slot = self.run.loads[load].slot;
        (self.variables.borrow_mut().values).insert(slot, Value::Other(value));
    }

    /// Returns a `mut` variable: to a new slot if the cell changed it.
    #[inline(never)]
    pub fn put_back_mut(&self, load: usize, value: Box<dyn Any>, facts: Facts) {
        match self.run.loads[load].changed {
            Some(store) => self.store(store, value, facts),
            None if facts.collection.is_some() => {}
            None => self.put_back(load, value),
        }
    }

    /// Stores a variable that the cell has bound.
    #[inline(never)]
    pub fn put(&self, store: usize, value: Box<dyn Any>, facts: Facts) {
        self.store(self.run.stores[store], value, facts);
    }

    fn store(&self, store: Store, value: Box<dyn Any>, facts: Facts) {
        let kind = match value.downcast_ref::<Pipeline>() {
            Some(pipeline) => Kind::Pipeline(pipeline.id()),
            None if facts.collection.is_some() => Kind::Collection,
            None if facts.clonable => Kind::Clonable,
            None => Kind::Unique,
        };
        let encode = facts.encode.filter(|_| store.snapshot);
        let snapshot = encode.and_then(|encode| encode(&*value));
        let stored = (store.slot, Stored { kind, snapshot });
        self.finished.borrow_mut().stored.push(stored);
        let value = match facts.collection {
            Some(erase) => Value::Collection(erase(&*value)),
            None => Value::Other(value),
        };
        self.variables.borrow_mut().values.insert(store.slot, value);
    }

    /// Saves a value that the next statement reads, in case that statement builds graph.
    #[inline(never)]
    pub fn snapshot(&self, index: usize, encode: &dyn Fn() -> Option<Vec<u8>>) {
        if let Some(bytes) = self.run.snapshots[index].then(encode).flatten() {
            SNAPSHOTS.with_borrow_mut(|all| all.push((index, bytes)));
        }
    }
}
