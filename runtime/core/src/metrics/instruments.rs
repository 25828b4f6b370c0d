//! What a step reports its figures with. They wait on its thread until the engine takes them.

use super::{Kind, Name, Summary};
use std::cell::RefCell;

/// Adds up. Use it inside any step's closure.
///
/// ```
/// # use beamcell::prelude::*;
/// let evens = Pipeline::new().create(0..10).filter(|x| {
///     Counter::new("seen").inc();
///     x % 2 == 0
/// });
/// assert_eq!(evens.metrics()?.counter("seen"), 10);
/// # Ok::<(), beamcell::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Counter(&'static str);

/// Keeps the count, sum, least and greatest of its values.
#[derive(Clone, Copy, Debug)]
pub struct Distribution(&'static str);

/// Keeps its last value. With several workers, that is the last of any one of them.
#[derive(Clone, Copy, Debug)]
pub struct Gauge(&'static str);

impl Counter {
    /// All the counters of one name add up to one figure.
    pub const fn new(name: &'static str) -> Counter {
        Counter(name)
    }

    /// Adds one.
    pub fn inc(self) {
        self.add(1);
    }

    /// Adds an amount, which may be negative.
    pub fn add(self, amount: i64) {
        report((self.0, Kind::Counter), amount);
    }
}

impl Distribution {
    /// All the distributions of one name make one figure.
    pub const fn new(name: &'static str) -> Distribution {
        Distribution(name)
    }

    /// Adds a value.
    pub fn update(self, value: i64) {
        report((self.0, Kind::Distribution), value);
    }
}

impl Gauge {
    /// All the gauges of one name make one figure.
    pub const fn new(name: &'static str) -> Gauge {
        Gauge(name)
    }

    /// Replaces the value.
    pub fn set(self, value: i64) {
        report((self.0, Kind::Gauge), value);
    }
}

thread_local! {
    /// What the running step has reported since the engine last looked.
    pub(super) static REPORTED: RefCell<Vec<(Name, Summary)>> = const { RefCell::new(Vec::new()) };
}

fn report(name: Name, value: i64) {
    let one = Summary {
        count: 1,
        sum: value.into(),
        min: value,
        max: value,
        last: value,
    };
    REPORTED.with_borrow_mut(|all| match all.iter_mut().find(|it| it.0 == name) {
        Some(known) => known.1.add(one),
        None => all.push((name, one)),
    });
}

pub(crate) fn thread_has_news() -> bool {
    REPORTED.with_borrow(|all| !all.is_empty())
}
