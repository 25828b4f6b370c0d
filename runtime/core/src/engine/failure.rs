//! How a worker stops early, and how a failure is put into words.
//!
//! Stopping unwinds, so that `emit` returns nothing and even an endless iterator can be left.

use crate::Error;
use crate::coder::Reader;
use crate::display::shorten;
use crate::graph::Node;
use std::cell::RefCell;
use std::panic::{self, AssertUnwindSafe, PanicHookInfo};
use std::sync::Once;

#[derive(PartialEq)]
pub(crate) enum Stop {
    Cancelled,
    /// The run has all the rows that it wants.
    Enough,
    Failed(Error),
}

pub(super) struct Failure {
    pub stop: Stop,
    pub step: usize,
    pub split: usize,
    /// Whether it is the one that stopped the other workers.
    pub first: bool,
}

#[cold]
pub(crate) fn stop(reason: Stop) -> ! {
    panic::resume_unwind(Box::new(reason))
}

thread_local! {
    /// `Some` inside `catch`, where it holds the last panic's description.
    static PANIC: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// The message, and the place unless that is in the standard library.
pub fn describe_panic(info: &PanicHookInfo<'_>) -> String {
    let message = info.payload_as_str().unwrap_or("a panic with no message");
    let message = shorten(message, 2000);
    match info
        .location()
        .filter(|at| !at.file().starts_with("/rustc/"))
    {
        Some(location) => format!("{message}\n  at {location}"),
        None => message.into_owned(),
    }
}

/// Runs `work`, and turns a panic into a failure without printing it.
pub(crate) fn catch<T>(work: impl FnOnce() -> T) -> Result<T, Stop> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let outer = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            let keep = |slot: &RefCell<Option<String>>| {
                let description = describe_panic(info);
                slot.borrow_mut().as_mut().map(|text| *text = description)
            };
            if PANIC.try_with(keep).ok().flatten().is_none() {
                outer(info);
            }
        }));
    });
    let outer = PANIC.replace(Some("a panic".into()));
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    let description = PANIC.replace(outer).unwrap_or_default();
    outcome.map_err(|payload| match payload.downcast::<Stop>() {
        Ok(stop) => *stop,
        Err(_) => Stop::Failed(Error::Step(description)),
    })
}

impl Stop {
    pub(super) fn is_users_fault(&self) -> bool {
        matches!(self, Stop::Failed(Error::Step(_)))
    }

    /// `element` is the encoded input that the step failed on.
    pub(crate) fn into_error(self, node: &Node, element: Option<&[u8]>) -> Error {
        match self {
            Stop::Cancelled | Stop::Enough => Error::Interrupted,
            Stop::Failed(Error::Step(cause)) => {
                let mut text = format!("{cause}\n  in step `{}` ({})", node.title(), node.location);
                let mut printed = String::new();
                if element.is_some_and(|bytes| Reader(bytes).print_next(&mut printed).is_ok()) {
                    text += &format!("\n  on element {}", shorten(&printed, 300));
                }
                Error::Step(text)
            }
            Stop::Failed(other) => other,
        }
    }
}
