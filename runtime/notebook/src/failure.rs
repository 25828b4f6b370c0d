//! How a cell fails: by `?`, by an error of ours, or by a panic.

use crate::channel::channel;
use beamcell::display::short_type_name;
use beamcell::{Error, edits};
use beamcell_wire::{self as wire, Event};
use std::cell::RefCell;
use std::fmt::Display;
use std::panic::{self, AssertUnwindSafe};

/// An error that `?` met at the top of a cell.
pub struct Failure(wire::Failure);

impl<E: Display> From<E> for Failure {
    fn from(error: E) -> Failure {
        Failure::new(std::any::type_name::<E>(), &error)
    }
}

impl Failure {
    #[inline(never)]
    fn new(type_name: &str, error: &dyn Display) -> Failure {
        let name = short_type_name(type_name);
        let is_named = name.ends_with("Error") && name.chars().all(char::is_alphanumeric);
        Failure(wire::Failure {
            name: if is_named { name } else { "Error".into() },
            message: format!("{error:#}"),
        })
    }
}

thread_local! {
    /// `Some` on the thread that runs cells, where it holds the last panic's description.
    static PANIC: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// Runs a cell's statements, and says how they failed.
pub(crate) fn catch(body: &mut dyn FnMut() -> Result<(), Failure>) -> Result<(), wire::Failure> {
    let (name, message) = match panic::catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => return Ok(()),
        Ok(Err(Failure(failure))) => (failure.name, failure.message),
        Err(payload) => match payload.downcast::<Error>() {
            Ok(error) => (error.name().into(), error.to_string()),
            Err(_) => {
                let description = PANIC.replace(Some(String::new()));
                ("Panic".into(), description.unwrap_or_default())
            }
        },
    };
    Err(wire::Failure { name, message })
}

pub(crate) fn fail(error: Error) -> ! {
    if is_cell_thread() {
        panic::resume_unwind(Box::new(error))
    }
    panic!("{error}")
}

pub(crate) fn mark_cell_thread() {
    PANIC.set(Some(String::new()));
}

pub(crate) fn is_cell_thread() -> bool {
    PANIC.try_with(|panic| panic.borrow().is_some()) == Ok(true)
}

pub(crate) fn catch_panics() {
    panic::set_hook(Box::new(|info| match edits::describe_panic(info) {
        description if is_cell_thread() => PANIC.set(Some(description)),
        description => channel().send(&Event::Warning(format!("A thread panicked: {description}"))),
    }));
}
