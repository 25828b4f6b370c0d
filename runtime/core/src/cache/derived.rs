//! What is made from a collection's elements and worth keeping with them, such as its columns. It goes
//! when they do, and is the first thing to go when memory is short.

use super::Stored;
use parking_lot::Mutex;
use std::any::Any;
use std::sync::{Arc, Weak};

type Entry = (Weak<Stored>, Arc<dyn Any + Send + Sync>);

/// The one that was used last comes last.
static KEPT: Mutex<Vec<Entry>> = Mutex::new(Vec::new());

/// The `T` that goes with the data. It charges the budget itself for what it comes to hold.
pub(crate) fn derived<T: Default + Send + Sync + 'static>(data: &Arc<Stored>) -> Arc<T> {
    drop_orphans();
    let (mut kept, data) = (KEPT.lock(), Arc::downgrade(data));
    let known = (kept.extract_if(.., |it| it.0.ptr_eq(&data) && it.1.is::<T>())).next();
    let derived: Arc<T> = known
        .and_then(|it| it.1.downcast().ok())
        .unwrap_or_default();
    kept.push((data, derived.clone()));
    derived
}

pub(super) fn drop_orphans() {
    KEPT.lock().retain(|it| it.0.strong_count() > 0);
}

/// Drops the one that was used longest ago, of those not in use. Says whether there was one.
pub(super) fn drop_oldest() -> bool {
    let mut kept = KEPT.lock();
    let idle = kept.iter().position(|it| Arc::strong_count(&it.1) == 1);
    idle.map(|idle| kept.remove(idle)).is_some()
}
