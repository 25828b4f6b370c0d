//! The user's interrupt, which every long wait looks at.

use crate::{Error, Result};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

static INTERRUPTED: AtomicBool = AtomicBool::new(false);
/// How long a wait goes without looking.
pub(crate) const TICK: Duration = Duration::from_millis(25);

/// While this is set, whoever waits for a run gives up. Background runs go on.
pub fn set_interrupted(interrupted: bool) {
    INTERRUPTED.store(interrupted, Relaxed);
}

/// An error while the user's interrupt stands.
pub fn check_interrupt() -> Result<()> {
    match INTERRUPTED.load(Relaxed) {
        true => Err(Error::Interrupted),
        false => Ok(()),
    }
}
