//! Tables that are updated in place while a stream runs.

use crate::display::{Output, frontend, new_live_id};
use std::time::{Duration, Instant};

/// A replay that ends sooner than this shows only its result.
const FIRST: Duration = Duration::from_millis(150);
const EVERY: Duration = Duration::from_millis(75);

pub(super) struct LiveTables {
    /// For each table, its id and what it shows.
    shown: Vec<(u64, String)>,
    next_update: Instant,
}

impl LiveTables {
    pub fn new() -> LiveTables {
        LiveTables {
            shown: Vec::new(),
            next_update: Instant::now() + FIRST,
        }
    }

    pub fn is_due(&self) -> bool {
        Instant::now() >= self.next_update
    }

    pub fn is_visible(&self) -> bool {
        !self.shown.is_empty()
    }

    /// Takes the tables away, since they say that the run goes on.
    pub fn fail(&mut self) {
        for (id, _) in self.shown.drain(..) {
            frontend().display_live(id, Output::default());
        }
    }

    /// Sends the tables that have changed. After a change, the next has to wait a little.
    pub fn update(&mut self, tables: Vec<Output>) {
        self.shown
            .resize_with(tables.len(), || (new_live_id(), String::new()));
        for ((id, text), table) in self.shown.iter_mut().zip(tables) {
            if *text != table.text || table.view.is_some() {
                text.clone_from(&table.text);
                frontend().display_live(*id, table);
                self.next_update = Instant::now() + EVERY;
            }
        }
    }
}
