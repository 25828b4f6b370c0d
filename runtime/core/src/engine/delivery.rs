//! Delivers a live run's streams at least once: acknowledges a message when the sinks have all that
//! it fed, and refuses a run that never could.

use super::failure;
use super::holding::{Holding, Since};
use super::ledger::Ledger;
use super::plan::{Plan, Step, Work};
use crate::display::{counted, frontend};
use crate::streams::intake::Acknowledge;
use crate::streams::source::{Live, Stream};
use crate::windows::Assigner;
use crate::{Error, Result, Window};
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A survey looks at every open window. The next waits this many times as long as that took.
const REST: u32 = 30;
/// About what a message that waits takes here and in Pub/Sub's client.
const BYTES_EACH: u64 = 1024;

pub(super) struct Delivery<'a> {
    plan: &'a Plan,
    /// By the source's identity.
    accounts: BTreeMap<u128, Account>,
    surveys: u64,
    next_survey: Instant,
    /// How many late elements it takes for the next warning.
    late_enough: u64,
}

struct Account {
    source: Arc<Live>,
    ledger: Ledger,
    /// Each with when it came.
    waiting: VecDeque<(Instant, Acknowledge)>,
    /// How many have been called.
    done: u64,
    /// Whether the user has heard that one has outlasted the lease.
    is_overdue: bool,
}

impl<'a> Delivery<'a> {
    /// It has nothing to do unless the run is live.
    pub fn new(plan: &'a Plan) -> Delivery<'a> {
        let mut sources = BTreeMap::<u128, (&Arc<Live>, Vec<usize>)>::new();
        for (index, step) in plan.steps.iter().enumerate().filter(|_| plan.is_live) {
            if let Some(Work::Stream(Stream::Live(live))) = &step.work {
                let entry = sources.entry(live.identity).or_insert((live, Vec::new()));
                entry.1.push(index);
            }
        }
        let account = |(identity, (source, steps)): (u128, (&Arc<Live>, Vec<usize>))| {
            let inputs = plan
                .steps
                .iter()
                .map(|it| [&*it.inputs, &it.sides].concat());
            let account = Account {
                source: source.clone(),
                ledger: Ledger::new(inputs, &steps),
                waiting: VecDeque::new(),
                done: 0,
                is_overdue: false,
            };
            (identity, account)
        };
        Delivery {
            plan,
            accounts: sources.into_iter().map(account).collect(),
            surveys: 0,
            next_survey: Instant::now(),
            late_enough: 1,
        }
    }

    /// Before the sources start: fails if a step would hold a message for longer than its lease, and
    /// warns if one that has no lease would be held for ever.
    pub fn check(&self) -> Result<()> {
        for Account { source, ledger, .. } in self.accounts.values() {
            let steps = || ledger.steps().map(|index| &self.plan.steps[index]);
            let lags = steps().filter_map(|step| match &step.work {
                Some(Work::EventTime(stamping)) => Some(stamping.event_time.lag),
                _ => None,
            });
            let lag = lags.max().or(source.info.lag).unwrap_or(0);
            for step in steps().filter(|_| source.info.consumes) {
                if !holding(step, Since(0))?.until_expiry {
                    continue;
                }
                let input = *step.inputs.last().expect("what holds has an input");
                let window = &self.plan.steps[input].shape.window;
                let (name, place) = (&source.info.name, place(step));
                let for_ever = "for ever, since the global window never expires";
                let how_long = match (life(window, lag), source.lease) {
                    (Some(life), Some(lease)) if life >= lease => format!(
                        "for {}, with the allowed lateness and the watermark's lag",
                        spell(life)
                    ),
                    _ if window.is_global() => for_ever.into(),
                    _ => continue,
                };
                let held = format!("{place} would hold the messages of {name} {how_long}");
                let Some(lease) = source.lease else {
                    frontend().warn(&format!(
                        "{held}. So they are not acknowledged, and the next run reads them again."
                    ));
                    break;
                };
                return Err(Error::Invalid(format!(
                    "{held}, and a message has to be acknowledged within {}. Use shorter windows, \
                     or leave out `.consume()`",
                    spell(lease)
                )));
            }
        }
        Ok(())
    }

    /// After a whole round: takes the acknowledgements that came with its tick, each with its source's
    /// identity, and calls those that are due.
    pub fn after_round(&mut self, new: Vec<(u128, Acknowledge)>) -> Result<()> {
        if self.accounts.is_empty() {
            return Ok(());
        }
        let now = Instant::now();
        for (identity, acknowledge) in new {
            if let Some(account) = self.accounts.get_mut(&identity) {
                account.waiting.push_back((now, acknowledge));
            }
        }
        self.report_late();
        if now >= self.next_survey {
            self.survey()?;
        }
        (self.accounts.values_mut()).try_for_each(|account| account.check_waiting(self.plan))
    }

    /// Calls the acknowledgements that are due. In the middle of a round, elements are on their way
    /// between steps, where it would not see them.
    pub fn survey(&mut self) -> Result<()> {
        if self.accounts.values().all(|it| it.waiting.is_empty()) {
            return Ok(());
        }
        self.surveys += 1;
        let (now, started) = (Since(self.surveys), Instant::now());
        let oldest = |step| Ok(holding(step, now)?.oldest);
        let oldest: Vec<Since> = self.plan.steps.iter().map(oldest).collect::<Result<_>>()?;
        self.next_survey = started + REST * started.elapsed();
        self.accounts.values_mut().try_for_each(|account| {
            let count = account.done + account.waiting.len() as u64;
            let done = account.ledger.on_survey(count, now, &oldest);
            account.acknowledge((done - account.done) as usize)
        })
    }

    /// Every stream has finished, and the sinks have everything.
    pub fn finish(&mut self) -> Result<()> {
        (self.accounts.values_mut()).try_for_each(|it| it.acknowledge(it.waiting.len()))
    }

    /// A late element is acknowledged like any other, and a live run may have no end at which to say so.
    fn report_late(&mut self) {
        let dropped = self.plan.steps.iter().map(|step| step.tally.lock().dropped);
        let dropped: u64 = dropped.sum();
        if dropped >= self.late_enough {
            self.late_enough = dropped.saturating_mul(10);
            let dropped = counted(dropped, "element");
            frontend().warn(&format!("The run has dropped {dropped} as late so far."));
        }
    }
}

impl Account {
    fn acknowledge(&mut self, count: usize) -> Result<()> {
        self.done += count as u64;
        let due = self.waiting.drain(..count);
        failure::catch(|| due.for_each(|(_, acknowledge)| acknowledge())).map_err(|stop| match stop
        {
            failure::Stop::Failed(why) => Error::Io(format!(
                "{}: cannot acknowledge: {why}",
                self.source.info.name
            )),
            _ => Error::Interrupted,
        })
    }

    /// Sessions, or a watermark that stands still, can hold messages for longer than could be foreseen.
    fn check_waiting(&mut self, plan: &Plan) -> Result<()> {
        let age = self.waiting.front().map(|it| it.0.elapsed());
        let lease = (self.source.lease).filter(|&it| !self.is_overdue && age > Some(it));
        let is_full = self.waiting.len() as u64 > plan.settings.memory_budget / BYTES_EACH;
        if lease.is_none() && !is_full {
            return Ok(());
        }
        let Some(obstacle) = self.ledger.obstacle() else {
            return Ok(());
        };
        let (name, place) = (&self.source.info.name, place(&plan.steps[obstacle]));
        if let Some(lease) = lease {
            self.is_overdue = true;
            frontend().warn(&format!(
                "{place} has held messages of {name} for over {}, so they may be delivered again.",
                spell(lease)
            ));
            return Ok(());
        }
        Err(Error::Io(format!(
            "{} of {name} wait for {place}, which is more than `memory_budget` has room for. Raise \
             that, or use shorter windows; the next run reads those messages again",
            counted(self.waiting.len() as u64, "acknowledgement")
        )))
    }
}

fn holding(step: &Step, now: Since) -> Result<Holding> {
    let ask = || match &step.work {
        Some(Work::Barrier(barrier)) => barrier.holding(now),
        Some(Work::View(view)) => view.holding(now),
        Some(Work::Write(sink)) => sink.holding(now),
        _ => Holding::default(),
    };
    failure::catch(ask).map_err(|stop| stop.into_error(&step.node, None))
}

/// How long the first element of a window is sure to be held, where that is known.
fn life(window: &Window, lag: i64) -> Option<Duration> {
    let length = match window.assigner {
        Assigner::Sliding { size, .. } => size,
        Assigner::Sessions { gap } => gap,
        Assigner::Custom(..) => 0,
        Assigner::Global => return None,
    };
    let micros = length.saturating_add(window.lateness).saturating_add(lag);
    Some(Duration::from_micros(micros.unsigned_abs()))
}

fn place(step: &Step) -> String {
    format!("`{}` ({})", step.node.title(), step.node.location)
}

fn spell(duration: Duration) -> String {
    let seconds = i64::try_from(duration.as_secs()).unwrap_or(i64::MAX);
    format!("{:#}", jiff::SignedDuration::from_secs(seconds))
}
