//! What a step still owes of its input, which decides when a live run may acknowledge that.
//!
//! Between rounds, the run *surveys* its steps. A step keeps a [`Since`] beside each thing that it
//! holds, and the first survey to see the thing fills that in, so elements pay nothing for it.

/// The number of the first survey that saw something held. The least is the oldest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Since(pub u64);

/// No survey has seen it.
impl Default for Since {
    fn default() -> Since {
        Since(u64::MAX)
    }
}

/// A step's answer to a survey. The default is that of one that holds nothing between rounds.
#[derive(Clone, Copy, Default)]
pub(crate) struct Holding {
    /// Of the oldest input that can still affect its output.
    pub oldest: Since,
    /// Whether it holds any input until the input's window expires.
    pub until_expiry: bool,
}

impl Holding {
    /// Dates what is new among the things that are held.
    pub fn of<'a>(
        held: impl Iterator<Item = &'a mut Since>,
        now: Since,
        until_expiry: bool,
    ) -> Holding {
        let dated = held.map(|since| {
            *since = now.min(*since);
            *since
        });
        Holding {
            oldest: dated.min().unwrap_or_default(),
            until_expiry,
        }
    }
}
