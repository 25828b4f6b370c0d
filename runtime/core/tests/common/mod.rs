use std::sync::{Mutex, PoisonError};

/// Runs `check` with 1, 2 and 4 workers. The setting is the process's, so tests take turns.
pub fn with_each_worker_count(mut check: impl FnMut()) {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    for workers in [1, 2, 4] {
        beamcell::ib::options().workers(workers);
        check();
    }
}

pub fn sorted<T: Ord>(mut elements: Vec<T>) -> Vec<T> {
    elements.sort();
    elements
}
