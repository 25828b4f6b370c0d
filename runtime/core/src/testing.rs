//! Assertions for the tests of users' own pipelines.

use crate::display::{or_fail, shorten};
use crate::{Context, Element, PCollection, Timestamp, Timing};
use std::fmt::Debug;

/// Computes the collection, for the checks of [`Assertion`]. A check that fails panics.
///
/// ```
/// # use beamcell::prelude::*;
/// let timed = Pipeline::new().create([1, 2, 61]).with_timestamps(|&s| Timestamp::from_secs(s));
/// let sums = timed.window_into(Window::fixed("1m")).sum_globally();
/// assert_that(sums).contains_in_any_order([61, 3]);
/// assert_that(sums).in_window_starting(Timestamp::from_secs(60)).contains_in_any_order([61]);
/// ```
#[track_caller]
pub fn assert_that<T: Element + Debug>(collection: PCollection<T>) -> Assertion<T> {
    Assertion(or_fail(collection.reify_windows().to_vec()))
}

/// A computed collection, from [`assert_that`]. Narrow it if need be, and then call one check.
#[must_use = "this checks nothing until a check is called on it"]
pub struct Assertion<T>(Vec<(Context, T)>);

impl<T: Debug> Assertion<T> {
    /// Looks only at the windows that start at `start`.
    pub fn in_window_starting(mut self, start: Timestamp) -> Self {
        self.0.retain(|(context, _)| context.window.start == start);
        self
    }

    /// Looks only at the early, on-time or late panes.
    pub fn in_panes(mut self, timing: Timing) -> Self {
        self.0.retain(|(context, _)| context.pane.timing == timing);
        self
    }

    /// These elements and no others, each as often as it is given.
    #[track_caller]
    pub fn contains_in_any_order(self, expected: impl IntoIterator<Item = T>)
    where
        T: PartialEq,
    {
        let mut unexpected: Vec<T> = self.0.into_iter().map(|it| it.1).collect();
        let is_missing = |element: &T| {
            let found = unexpected.iter().position(|it| it == element);
            found
                .map(|position| unexpected.swap_remove(position))
                .is_none()
        };
        let missing: Vec<T> = expected.into_iter().filter(is_missing).collect();
        let list = |elements: &[T]| shorten(&format!("{elements:?}"), 900).into_owned();
        assert!(
            missing.is_empty() && unexpected.is_empty(),
            "the collection lacks {} and has {} besides",
            list(&missing),
            list(&unexpected)
        );
    }

    /// No elements at all.
    #[track_caller]
    pub fn is_empty(self) {
        self.all(|_| false);
    }

    /// Only elements for which the closure gives `true`.
    #[track_caller]
    pub fn all(self, holds: impl Fn(&T) -> bool) {
        if let Some((_, element)) = self.0.iter().find(|it| !holds(&it.1)) {
            panic!("the collection has {element:?}");
        }
    }
}
