//! Checks the tutorials' exercises: runs an answer, and says how its result differs from the right one.

mod answers;
mod feedback;

use std::panic::{self, AssertUnwindSafe};

/// How the message of a `todo!()` starts.
const TODO: &str = "not yet implemented";

/// `check!("2.1", collection)` prints whether the collection is the one that the exercise asks for.
///
/// A `todo!()` or a wrong result does not fail the cell, so a notebook runs to its end unsolved.
#[macro_export]
macro_rules! check {
    ($exercise:literal, $collection:expr) => {
        $crate::grade($exercise, || {
            let described = $collection.flat_map_into(|element, out| {
                let context = out.context();
                out.emit($crate::describe(
                    $exercise,
                    context.window.start.as_micros()..context.window.end.as_micros(),
                    &context.pane.timing,
                    &element,
                ));
            });
            Ok(described.to_vec()?)
        })?
    };
}

#[doc(hidden)]
pub use feedback::describe;

type Failure = Box<dyn std::error::Error>;

/// Any failure but a `todo!()` goes on to the kernel, which shows where it happened.
#[doc(hidden)]
pub fn grade(
    name: &str,
    run: impl FnOnce() -> Result<Vec<String>, Failure>,
) -> Result<(), Failure> {
    let exercise = answers::find(name).ok_or_else(|| format!("there is no exercise {name}"))?;
    let rows = match panic::catch_unwind(AssertUnwindSafe(run)) {
        Ok(Ok(rows)) => Some(rows),
        Ok(Err(error)) if error.to_string().starts_with(TODO) => None,
        Ok(Err(error)) => return Err(error),
        Err(cause) if cause.downcast_ref::<&str>() == Some(&TODO) => None,
        Err(cause) => panic::resume_unwind(cause),
    };
    match rows {
        Some(rows) => println!("Exercise {name}: {}", feedback::verdict(exercise, &rows)),
        None => {
            println!("Exercise {name}: not yet. Replace each `todo!()`, and run the cell again.")
        }
    }
    Ok(())
}
