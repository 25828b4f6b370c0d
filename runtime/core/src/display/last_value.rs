//! Shows the value of a cell's last expression, in the best way that its type allows.
//!
//! Generated code calls `(&&&&&&&Last(&value, name)).show_last()`. Each way is a trait on `Last` behind
//! another number of references, and method lookup finds the one with the most first.

use super::{Output, Render, frontend, or_fail, short_type_name};
use crate::{Metrics, Result};
use std::fmt::{self, Debug, Display, Write};

/// Text past this is left out, and not even formatted.
const MAX_BYTES: usize = 100_000;

/// The value, and its variable's name or nothing.
pub struct Last<'a, T: ?Sized>(pub &'a T, pub &'static str);

#[inline(never)]
pub fn show(output: Result<Output>) {
    frontend().display_result(or_fail(output));
}

/// Rendering a collection runs its steps.
#[inline(never)]
fn show_rich(value: &dyn Render, name: &str) {
    if frontend().shows_data() {
        show(value.render(name));
    }
}

#[inline(never)]
pub fn checked<T>(outcome: &Result<T>) -> &T {
    or_fail(outcome.as_ref().map_err(Clone::clone))
}

#[inline(never)]
fn show_text(arguments: fmt::Arguments<'_>) {
    struct Bounded(String);
    impl Write for Bounded {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            let room = text.floor_char_boundary(MAX_BYTES - self.0.len());
            self.0.push_str(&text[..room]);
            (room == text.len()).then_some(()).ok_or(fmt::Error)
        }
    }
    let mut bounded = Bounded(String::new());
    if bounded.write_fmt(arguments).is_err() {
        bounded.0 += "… (cut short)";
    }
    show(Ok(Output {
        text: bounded.0,
        ..Output::default()
    }));
}

macro_rules! ways {
    ($($name:ident [$($generics:tt)*] $type:ty, |$value:pat_param| $body:expr;)*) => {$(
        pub trait $name {
            fn show_last(&self);
        }

        impl<$($generics)*> $name for $type {
            #[inline]
            fn show_last(&self) {
                let $value = (self.0, self.1);
                $body
            }
        }
    )*};
}

ways! {
    AsNothing [] &&&&&&Last<'_, ()>, |_| ();
    AsOutcome [] &&&&&Last<'_, Result<()>>, |(outcome, _)| *checked(outcome);
    AsMetrics [] &&&&&Last<'_, Result<Metrics>>, |(outcome, name)| show(checked(outcome).render(name));
    AsRich [T: Render] &&&&Last<'_, T>, |(value, name)| show_rich(value, name);
    AsOk [T: Debug] &&&Last<'_, Result<T>>, |(ok, _)| show_text(format_args!("{:?}", checked(ok)));
    AsDebug [T: Debug + ?Sized] &&Last<'_, T>, |(value, _)| show_text(format_args!("{value:?}"));
    AsDisplay [T: Display + ?Sized] &Last<'_, T>, |(value, _)| show_text(format_args!("{value}"));
    AsTypeName [T: ?Sized] Last<'_, T>, |_| {
        let name = short_type_name(std::any::type_name::<T>());
        show_text(format_args!("a `{name}`, which has no `Debug`"))
    };
}
