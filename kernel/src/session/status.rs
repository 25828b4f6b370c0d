//! A line of progress under the cell.

use super::Shared;
use beamcell_wire::Output;
use std::time::Instant;

/// The line goes when this is dropped.
pub(super) struct Status<'a> {
    shared: &'a Shared,
    id: String,
    shown: Option<(String, Instant)>,
}

impl<'a> Status<'a> {
    pub fn new(shared: &'a Shared) -> Status<'a> {
        let id = uuid::Uuid::new_v4().to_string();
        Status {
            shared,
            id,
            shown: None,
        }
    }

    pub fn show(&mut self, text: &str) {
        let is_due = |(old, at): &(String, Instant)| old != text && at.elapsed().as_millis() > 250;
        if !text.is_empty() && self.shown.as_ref().is_none_or(is_due) {
            self.shown = Some((text.to_owned(), Instant::now()));
            let output = Output {
                text: text.to_owned(),
                ..Output::default()
            };
            self.shared.outputs.display_live(&self.id, output);
        }
    }
}

impl Drop for Status<'_> {
    fn drop(&mut self) {
        self.shared
            .outputs
            .display_live(&self.id, Output::default());
    }
}
