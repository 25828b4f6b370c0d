//! Joins, side inputs and timers.

mod common;

use beamcell::prelude::*;
use common::{sorted, with_each_worker_count};
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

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

static CLONES: AtomicI64 = AtomicI64::new(0);

#[derive(Serialize, Deserialize)]
struct Counted(i64);

impl Clone for Counted {
    fn clone(&self) -> Counted {
        CLONES.fetch_add(1, Relaxed);
        Counted(self.0)
    }
}

/// The numbers below `count`, each in a round of its own.
fn one_at_a_time(count: i64) -> PCollection<i64> {
    let script = (0..count).fold(TestStream::new(), |script, number| {
        let time = Timestamp::from_secs(number);
        script.watermark(time).element(time, number)
    });
    Pipeline::new().test_stream(script)
}

#[test]
fn a_streams_side_input_keeps_only_what_it_can_still_give() {
    const COUNT: i64 = 200;
    let numbers = one_at_a_time(COUNT);
    let latest = numbers.map(Counted).as_singleton();
    let by_parity = numbers.map(|it| (it % 2, Counted(it))).as_map();
    let seen = numbers.map_with(latest.and(by_parity), |it, (latest, by_parity)| {
        (latest.0, by_parity.get(&(1 - it % 2)).map_or(-1, |it| it.0))
    });
    let expected = Vec::from_iter((0..COUNT).map(|it| (it, it - 1)));
    assert_eq!(seen.to_vec().unwrap(), expected);
    assert!(CLONES.load(Relaxed) < 10 * COUNT);
}

#[test]
fn a_streams_list_and_multimap_have_all_so_far() {
    let numbers = one_at_a_time(3);
    let sides = numbers
        .as_list()
        .and(numbers.with_keys(|_| ()).as_multimap());
    let seen = numbers.map_with(sides, |_, (list, map)| [list.to_vec(), map[&()].clone()]);
    let expected = [vec![0], vec![0, 1], vec![0, 1, 2]].map(|it| [it.clone(), it]);
    assert_eq!(seen.to_vec().unwrap(), expected);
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
