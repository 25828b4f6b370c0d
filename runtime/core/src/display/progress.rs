//! The line that shows how far a long run has come.

use super::{Output, counted, frontend};
use html_escape::encode_text;
use std::time::{Duration, Instant};

/// How far a run has come.
#[derive(Clone, Debug, Default)]
pub struct Progress {
    /// The step at which the running stage starts.
    pub stage: String,
    /// How much of that stage is done, from 0 to 1.
    pub fraction: f64,
    /// How many elements it has read.
    pub rows: u64,
    /// Since the run started.
    pub elapsed: Duration,
    /// Whether the stage is a stream's, of which no fraction is known.
    pub is_stream: bool,
}

impl std::fmt::Display for Progress {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (percent, rows) = ((self.fraction * 100.0) as u32, counted(self.rows, "row"));
        match self.stage.as_str() {
            "" => write!(f, "starting"),
            stage if self.is_stream => write!(f, "following {stage}, {rows}"),
            stage => write!(f, "{percent}% of {stage}, {rows}"),
        }?;
        write!(f, ", {:.1} s", self.elapsed.as_secs_f64())
    }
}

/// Appears only if the run lasts, and goes when dropped.
pub(crate) struct ProgressLine {
    id: u64,
    title: String,
    next_update: Instant,
    visible: bool,
}

impl ProgressLine {
    pub fn new(title: &str, delay: Duration) -> ProgressLine {
        ProgressLine {
            id: super::new_live_id(),
            title: title.to_owned(),
            next_update: Instant::now() + delay,
            visible: false,
        }
    }

    pub fn update(&mut self, progress: impl FnOnce() -> Progress) {
        if Instant::now() >= self.next_update {
            let progress = progress();
            let percent = (progress.fraction * 100.0) as u32;
            let bar = format!("<progress max=\"100\" value=\"{percent}\"></progress>");
            self.show(&bar, &progress.to_string());
        }
    }

    /// For a wait of unknown length.
    pub fn say(&mut self, state: &str) {
        if Instant::now() >= self.next_update {
            self.show("<progress></progress>", state);
        }
    }

    fn show(&mut self, bar: &str, state: &str) {
        self.next_update = Instant::now() + Duration::from_millis(250);
        self.visible = true;
        let text = format!("{}: {state}", self.title);
        let html = Some(format!("{bar} {}", encode_text(&text)));
        frontend().display_live(
            self.id,
            Output {
                text,
                html,
                ..Output::default()
            },
        );
    }

    /// Leaves `outcome` in the line's place.
    pub fn finish(mut self, outcome: &str) {
        self.visible = false;
        let text = format!("{}: {outcome}", self.title);
        frontend().display_live(
            self.id,
            Output {
                text,
                ..Output::default()
            },
        );
    }
}

impl Drop for ProgressLine {
    fn drop(&mut self) {
        if self.visible {
            frontend().display_live(self.id, Output::default());
        }
    }
}
