//! Windowing strategies and triggers in Beam's model.

use crate::translate::{ENVIRONMENT, spec};
use crate::values::proto_time;
use beam_model_rs::v1::{self as beam, timestamp_transform, trigger};
use beamcell::extension::portable::{Strategy, TriggerKind, Windows};
use beamcell::{TimestampCombiner, Trigger};

fn duration(micros: i64) -> Option<prost_types::Duration> {
    std::time::Duration::from_micros(micros as u64)
        .try_into()
        .ok()
}

/// Workers assign every window. So a runner is told only what it needs to merge them and to match side
/// inputs, and for custom windows, a standard kind that does those alike.
fn window_fn(strategy: &Strategy<'_>) -> beam::FunctionSpec {
    const ANY: i64 = 1000;
    let sessions = |gap| {
        let payload = beam::SessionWindowsPayload {
            gap_size: duration(gap),
        };
        spec("beam:window_fn:session_windows:v1", payload)
    };
    let (size, period, offset) = match strategy.windows {
        Windows::Global => return spec("beam:window_fn:global_windows:v1", ()),
        Windows::Sessions { gap } if strategy.needs_merge => return sessions(gap),
        Windows::Custom { .. } if strategy.needs_merge => return sessions(ANY),
        Windows::Sliding {
            size,
            period,
            offset,
        } => (size, period, offset),
        _ => (ANY, ANY, 0),
    };
    let (size, period, offset) = (
        duration(size),
        duration(period),
        Some(proto_time(offset / 1000)),
    );
    match size == period {
        true => spec(
            "beam:window_fn:fixed_windows:v1",
            beam::FixedWindowsPayload { size, offset },
        ),
        false => {
            let payload = beam::SlidingWindowsPayload {
                size,
                offset,
                period,
            };
            spec("beam:window_fn:sliding_windows:v1", payload)
        }
    }
}

fn translate(own: &Trigger) -> beam::Trigger {
    use trigger::Trigger as Beam;
    let (kind, parts) = Strategy::parts_of(own);
    let subtriggers = parts.iter().map(translate).collect();
    let part = |place: usize| Some(Box::new(translate(&parts[place])));
    // Early and late triggers repeat anyway, and Java refuses one that says so.
    let firings = |mut trigger: &Trigger| loop {
        match Strategy::parts_of(trigger) {
            (TriggerKind::Never, _) => break None,
            (TriggerKind::Repeat, [inner]) => trigger = inner,
            _ => break Some(Box::new(translate(trigger))),
        }
    };
    let trigger = match kind {
        TriggerKind::Never => Beam::Never(trigger::Never {}),
        TriggerKind::Count(count) => Beam::ElementCount(trigger::ElementCount {
            element_count: count.try_into().unwrap_or(i32::MAX),
        }),
        TriggerKind::ProcessingTime(micros) => {
            let delay = timestamp_transform::Delay {
                delay_millis: micros / 1000,
            };
            let timestamp_transform = Some(timestamp_transform::TimestampTransform::Delay(delay));
            Beam::AfterProcessingTime(trigger::AfterProcessingTime {
                timestamp_transforms: vec![beam::TimestampTransform {
                    timestamp_transform,
                }],
            })
        }
        TriggerKind::Watermark => Beam::AfterEndOfWindow(Box::new(trigger::AfterEndOfWindow {
            early_firings: firings(&parts[0]),
            late_firings: firings(&parts[1]),
        })),
        TriggerKind::Repeat => Beam::Repeat(Box::new(trigger::Repeat {
            subtrigger: part(0),
        })),
        TriggerKind::Any => Beam::AfterAny(trigger::AfterAny { subtriggers }),
        TriggerKind::All => Beam::AfterAll(trigger::AfterAll { subtriggers }),
        TriggerKind::Each => Beam::AfterEach(trigger::AfterEach { subtriggers }),
        TriggerKind::OrFinally => Beam::OrFinally(Box::new(trigger::OrFinally {
            main: part(0),
            finally: part(1),
        })),
    };
    beam::Trigger {
        trigger: Some(trigger),
    }
}

pub(crate) fn coder_id(strategy: &Strategy<'_>) -> &'static str {
    match strategy.windows {
        Windows::Global => "global_window",
        _ => "interval_window",
    }
}

pub(crate) fn strategy(own: &Strategy<'_>) -> beam::WindowingStrategy {
    use beam::{
        accumulation_mode::Enum as Mode, merge_status::Enum as Merge, output_time::Enum as Time,
    };
    beam::WindowingStrategy {
        window_fn: Some(window_fn(own)),
        merge_status: if own.needs_merge {
            Merge::NeedsMerge
        } else {
            Merge::NonMerging
        }
        .into(),
        window_coder_id: coder_id(own).into(),
        trigger: Some(match *own.trigger == Trigger::default() {
            true => beam::Trigger {
                trigger: Some(trigger::Trigger::Default(trigger::Default {})),
            },
            false => translate(own.trigger),
        }),
        accumulation_mode: if own.accumulates {
            Mode::Accumulating
        } else {
            Mode::Discarding
        }
        .into(),
        output_time: match own.combiner {
            TimestampCombiner::EndOfWindow => Time::EndOfWindow,
            TimestampCombiner::Latest => Time::LatestInPane,
            _ => Time::EarliestInPane,
        }
        .into(),
        closing_behavior: beam::closing_behavior::Enum::EmitIfNonempty.into(),
        allowed_lateness: own.lateness / 1000,
        on_time_behavior: beam::on_time_behavior::Enum::FireAlways.into(),
        assigns_to_one_window: false,
        environment_id: ENVIRONMENT.into(),
    }
}
