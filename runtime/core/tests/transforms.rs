//! Joins, side inputs and timers.

mod common;

use beamcell::prelude::*;
use common::{sorted, with_each_worker_count};

#[test]
fn a_full_join_agrees_with_nested_loops() {
    with_each_worker_count(|| {
        let rng = &mut fastrand::Rng::with_seed(1);
        let mut side = || -> Vec<(u8, u16)> { (0..80).map(|it| (rng.u8(0..60), it)).collect() };
        let (left, right) = (side(), side());
        let of = |side: &[(u8, u16)], key| {
            let values: Vec<_> = side
                .iter()
                .filter(|it| it.0 == key)
                .map(|it| Some(it.1))
                .collect();
            if values.is_empty() {
                vec![None]
            } else {
                values
            }
        };
        let mut expected = Vec::new();
        for key in 0..60 {
            for a in of(&left, key) {
                expected.extend(of(&right, key).into_iter().map(|b| (key, (a, b))));
            }
        }
        expected.retain(|it| it.1 != (None, None));
        let p = Pipeline::new();
        let joined = p.create(left).full_join(p.create(right));
        assert_eq!(sorted(joined.to_vec().unwrap()), sorted(expected));
    });
}

#[test]
fn a_side_input_is_that_of_the_elements_window() {
    with_each_worker_count(|| {
        let numbers = Pipeline::new()
            .create([1_i64, 2, 11, 14])
            .with_timestamps(|&it| Timestamp::from_secs(it))
            .window_into(Window::fixed("10s"));
        let shares = numbers.map_with(numbers.sum_globally().as_singleton(), |it, all| (it, *all));
        assert_eq!(
            sorted(shares.to_vec().unwrap()),
            [(1, 3), (2, 3), (11, 25), (14, 25)]
        );
    });
}

/// Emits how many elements came, once five seconds of event time pass with none.
struct Bursts;

impl StatefulDoFn for Bursts {
    type Key = char;
    type Value = ();
    type State = u32;
    type Output = (i64, u32);

    fn process(&self, (): (), scope: &mut KeyScope<Self>) -> DoResult {
        *scope.state += 1;
        scope.set_timer(
            "quiet",
            Timestamp::from_secs(scope.context.timestamp.as_secs() + 5),
        );
        Ok(())
    }

    fn on_timer(&self, _: &str, scope: &mut KeyScope<Self>) -> DoResult {
        let count = std::mem::take(scope.state);
        scope.emit((scope.context.timestamp.as_secs(), count));
        Ok(())
    }
}

#[test]
fn a_timer_that_is_set_again_fires_once() {
    let script = [1, 3, 20]
        .into_iter()
        .map(Timestamp::from_secs)
        .fold(TestStream::new(), |script, time| {
            script.watermark(time).element(time, ('k', ()))
        });
    let bursts = Pipeline::new().test_stream(script).stateful_par_do(Bursts);
    assert_eq!(bursts.to_vec().unwrap(), [(8, 2), (25, 1)]);
}
