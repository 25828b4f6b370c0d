//! Seeded random windowed pipelines, beside plain iteration.

mod common;

use beamcell::prelude::*;
use common::{sorted, with_each_worker_count};
use std::collections::BTreeMap;
use std::time::Duration;

/// A time in seconds, a key and a value.
type Event = (i64, u8, u32);
/// The values in each window, by its start, its end and the key.
type Groups = BTreeMap<(i64, i64, u8), Vec<u32>>;

#[derive(Clone, Copy, Debug)]
enum Shape {
    Sliding { size: i64, period: i64, offset: i64 },
    Sessions { gap: i64 },
}

fn seconds(count: i64) -> Duration {
    Duration::from_secs(count as u64)
}

impl Shape {
    fn random(rng: &mut fastrand::Rng) -> Shape {
        let size = rng.i64(1..40);
        let period = if rng.bool() { size } else { rng.i64(1..40) };
        match rng.u8(0..3) {
            0 => Shape::Sessions { gap: size },
            _ => Shape::Sliding {
                size,
                period,
                offset: rng.i64(0..period),
            },
        }
    }

    fn window(self) -> Window {
        match self {
            Shape::Sliding {
                size,
                period,
                offset,
            } => Window::sliding(seconds(size), seconds(period)).offset(seconds(offset)),
            Shape::Sessions { gap } => Window::sessions(seconds(gap)),
        }
    }

    fn groups(self, events: &[Event]) -> Groups {
        let mut groups = Groups::new();
        for (time, key, value) in sorted(events.to_vec()) {
            match self {
                Shape::Sliding {
                    size,
                    period,
                    offset,
                } => {
                    for start in (time - size + 1..=time).filter(|it| (it - offset) % period == 0) {
                        groups
                            .entry((start, start + size, key))
                            .or_default()
                            .push(value);
                    }
                }
                Shape::Sessions { gap } => {
                    let open = groups.keys().find(|it| it.2 == key && it.1 > time).copied();
                    let mut values = open.and_then(|it| groups.remove(&it)).unwrap_or_default();
                    values.push(value);
                    groups.insert((open.map_or(time, |it| it.0), time + gap, key), values);
                }
            }
        }
        groups
            .into_iter()
            .map(|(at, values)| (at, sorted(values)))
            .collect()
    }
}

fn random_events(rng: &mut fastrand::Rng) -> Vec<Event> {
    (0..rng.usize(0..300))
        .map(|_| (rng.i64(-200..400), rng.u8(0..5), rng.u32(0..1000)))
        .collect()
}

/// Every pane's values, put together by window.
fn grouped(pairs: PCollection<(u8, u32)>) -> Groups {
    let mut groups = Groups::new();
    for (context, (key, values)) in pairs.group_by_key().reify_windows().to_vec().unwrap() {
        let at = (
            context.window.start.as_secs(),
            context.window.end.as_secs(),
            key,
        );
        groups.entry(at).or_default().extend(values);
    }
    groups.values_mut().for_each(|values| values.sort());
    groups
}

#[test]
fn bounded_windows_agree_with_plain_iteration() {
    with_each_worker_count(|| {
        for seed in 0..60 {
            let rng = &mut fastrand::Rng::with_seed(seed);
            let (shape, events) = (Shape::random(rng), random_events(rng));
            let expected = shape.groups(&events);
            let pairs = Pipeline::new()
                .create(events)
                .with_timestamps(|it| Timestamp::from_secs(it.0))
                .window_into(shape.window())
                .map(|it| (it.1, it.2));
            assert_eq!(grouped(pairs), expected, "seed {seed}, {shape:?}");
            let sums = expected
                .iter()
                .map(|(at, all)| (at.2, all.iter().sum()))
                .collect();
            let found = pairs.sum_per_key().to_vec().unwrap();
            assert_eq!(sorted(found), sorted(sums), "seed {seed}, {shape:?}");
        }
    });
}

#[test]
fn a_sliding_window_has_the_time_of_its_earliest_or_latest_element() {
    for seed in 0..40 {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let (shape, is_earliest) = (Shape::random(rng), rng.bool());
        let events = random_events(rng).into_iter();
        let events: Vec<Event> = events.map(|it| (it.0, it.1, (it.0 + 200) as u32)).collect();
        let groups = shape.groups(&events).into_iter();
        let expected = groups.map(|(at, all)| {
            let time = if is_earliest {
                all[0]
            } else {
                all[all.len() - 1]
            };
            (at, i64::from(time) - 200)
        });
        let combiner = match is_earliest {
            true => TimestampCombiner::Earliest,
            false => TimestampCombiner::Latest,
        };
        let counts = Pipeline::new()
            .create(events)
            .with_timestamps(|it| Timestamp::from_secs(it.0))
            .window_into(shape.window().timestamp_combiner(combiner))
            .map(|it| (it.1, ()))
            .count_per_key();
        let found = counts.reify_windows().map(|(context, (key, _))| {
            let (start, end) = (context.window.start, context.window.end);
            (
                (start.as_secs(), end.as_secs(), key),
                context.timestamp.as_secs(),
            )
        });
        let expected: Vec<_> = expected.collect();
        assert_eq!(sorted(found.to_vec().unwrap()), expected, "seed {seed}");
    }
}

#[test]
fn a_sliding_window_takes_a_few_merges_however_long_it_is() {
    let totals = Pipeline::new()
        .create(0..2000)
        .with_timestamps(|&it| Timestamp::from_secs(it))
        .window_into(Window::sliding("1000s", "1s"))
        .reduce_globally(|a, b| {
            Counter::new("merges").inc();
            a + b
        });
    let merges = totals.metrics().unwrap().counter("merges");
    assert!((1..4 * 3000).contains(&merges), "{merges}");
}

#[test]
fn the_panes_of_a_stream_hold_each_element_that_was_not_too_late_once() {
    with_each_worker_count(|| {
        for seed in 0..40 {
            let rng = &mut fastrand::Rng::with_seed(seed);
            let (size, lateness) = (rng.i64(1..40), rng.i64(0..100));
            let shape = Shape::Sliding {
                size,
                period: size,
                offset: 0,
            };
            let (mut script, mut watermark) = (TestStream::new(), -300);
            let (mut kept, mut dropped) = (Vec::new(), 0);
            for event @ (time, key, value) in random_events(rng) {
                if rng.u8(0..20) == 0 {
                    watermark += rng.i64(0..60);
                    script = script.watermark(Timestamp::from_secs(watermark));
                    script = script.advance_processing_time("1s");
                }
                script = script.element(Timestamp::from_secs(time), (key, value));
                match time.div_euclid(size) * size + size + lateness > watermark {
                    true => kept.push(event),
                    false => dropped += 1,
                }
            }
            let some = Trigger::after_count(rng.u64(1..5));
            let soon = Trigger::after_processing_time("2s");
            let trigger = match rng.u8(0..4) {
                0 => Trigger::default(),
                1 => Trigger::after_watermark().early(soon).late(some),
                2 => Trigger::repeatedly(Trigger::after_any([some, soon])),
                _ => Trigger::repeatedly(Trigger::after_all([some, soon])),
            };
            let window = shape
                .window()
                .triggering(trigger)
                .allowed_lateness(seconds(lateness));
            let pairs = Pipeline::new().test_stream(script).window_into(window);
            assert_eq!(grouped(pairs), shape.groups(&kept), "seed {seed}");
            let metrics = pairs.count_per_key().metrics().unwrap();
            assert_eq!(metrics.dropped_as_late(), dropped, "seed {seed}");
        }
    });
}
