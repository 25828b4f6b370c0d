//! The engine against plain iterators.

mod common;

use beamcell::prelude::*;
use common::{sorted, with_each_worker_count};
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

/// A collection, what it should hold, and whether in that order.
type Case = (PCollection<u64>, Vec<u64>, bool);

fn grouped<K: Ord>(values: &[u64], key: impl Fn(u64) -> K) -> BTreeMap<K, Vec<u64>> {
    let mut groups = BTreeMap::<K, Vec<u64>>::new();
    values
        .iter()
        .for_each(|&x| groups.entry(key(x)).or_default().push(x));
    groups
}

fn random_step(rng: &mut fastrand::Rng, cases: &[Case]) -> Case {
    let (xs, values, ordered) = cases[rng.usize(..cases.len())].clone();
    let (each, n) = (values.iter().copied(), rng.u64(1..40));
    match rng.u8(..7) {
        0 => (
            xs.map(move |x| x * n % 1009),
            each.map(|x| x * n % 1009).collect(),
            ordered,
        ),
        1 => (
            xs.filter(move |x| x % n != 0),
            each.filter(|x| x % n != 0).collect(),
            ordered,
        ),
        2 => (
            xs.flat_map(|x| x..x + x % 3),
            each.flat_map(|x| x..x + x % 3).collect(),
            ordered,
        ),
        3 => {
            let (ys, others, _) = &cases[rng.usize(..cases.len())];
            (xs.flatten([*ys]), [&values[..], others].concat(), false)
        }
        4 => {
            let sums = xs
                .map(move |x| (x % n, x))
                .sum_per_key()
                .map(|(k, sum)| k + sum);
            let groups = grouped(&values, |x| x % n).into_iter();
            (
                sums,
                groups.map(|(k, all)| k + all.iter().sum::<u64>()).collect(),
                false,
            )
        }
        5 => {
            let groups = xs.map(move |x| (x % n, x)).group_by_key();
            (groups.flat_map(|(_, all)| all), values, false)
        }
        _ => (xs.count_globally(), vec![values.len() as u64], true),
    }
}

#[test]
fn random_pipelines_agree_with_iterators() {
    with_each_worker_count(|| {
        for seed in 0..40 {
            let (mut rng, p) = (fastrand::Rng::with_seed(seed), Pipeline::new());
            let len = [0, 1, 100, 5000][rng.usize(..4)];
            let mut cases = vec![(p.create(0..len), (0..len).collect(), true)];
            for _ in 0..8 {
                cases.push(random_step(&mut rng, &cases));
            }
            for (collection, expected, ordered) in cases {
                match (collection.to_vec().unwrap(), ordered) {
                    (found, true) => assert_eq!(found, expected, "seed {seed}"),
                    (found, false) => assert_eq!(sorted(found), sorted(expected), "seed {seed}"),
                }
            }
        }
    });
}

/// Keys that fill the local tables, skip them, turn hot and cool again.
#[test]
fn sums_are_right_as_the_keys_change_character() {
    let key = |x: u64| match x / 400_000 {
        0 => x,
        1 if !x.is_multiple_of(50) => 7,
        _ => x % 1000,
    };
    let values: Vec<u64> = (0..1_200_000).collect();
    let sum = |(key, all): (u64, Vec<u64>)| (key, all.iter().sum());
    let expected: Vec<(u64, u64)> = grouped(&values, key).into_iter().map(sum).collect();
    with_each_worker_count(|| {
        let sums = Pipeline::new()
            .create(values.clone())
            .map(move |x| (key(x), x))
            .sum_per_key();
        assert_eq!(sorted(sums.to_vec().unwrap()), expected);
    });
}

/// Short strings are compared in a packed form, in which these would be easy to confuse.
#[test]
fn similar_strings_are_different_keys() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut word = || {
        let mut word = vec![rng.choice(*b"a\0").unwrap(); rng.usize(..22)];
        let place = rng.usize(..30);
        if let Some(byte) = word.get_mut(place) {
            *byte = b'b';
        }
        String::from_utf8(word).unwrap()
    };
    let words: Vec<String> = (0..50_000).map(|_| word()).collect();
    let mut expected = BTreeMap::new();
    words
        .iter()
        .for_each(|word| *expected.entry(word.clone()).or_insert(0) += 1);
    let counts = Pipeline::new().create(words).count_per_element();
    assert_eq!(sorted(counts.to_vec().unwrap()), Vec::from_iter(expected));
}

#[test]
fn an_overflowing_sum_is_an_error() {
    let large = Pipeline::new().create([u8::MAX, 1]);
    assert!(
        large
            .sum_globally()
            .to_vec()
            .unwrap_err()
            .to_string()
            .contains("overflow")
    );
    assert!(large.map(|x| (0, x)).sum_per_key().to_vec().is_err());
}

#[test]
fn timestamps_follow_their_elements() {
    with_each_worker_count(|| {
        let p = Pipeline::new();
        let timed = p
            .create(0..3000)
            .with_timestamps(|&x| Timestamp::from_secs(x));
        let spread = timed
            .filter(|x| x % 3 != 0)
            .flat_map(|x| vec![x; x as usize % 20 * (x as usize % 97)]);
        let all = spread.flatten([p.create([-1])]).reify_timestamps();
        let wrong = all.filter(|(time, x)| time.as_secs() != *x);
        assert_eq!(wrong.to_vec().unwrap(), [(Timestamp::MIN, -1)]);
    });
}

#[derive(Clone)]
struct Logged(Arc<Mutex<Vec<String>>>, String, Vec<u32>);

impl DoFn for Logged {
    type Input = u32;
    type Output = u32;

    fn setup(&mut self) -> DoResult {
        self.1.push('<');
        Ok(())
    }

    fn start_bundle(&mut self) -> DoResult {
        self.1.push('(');
        Ok(())
    }

    fn process(&mut self, x: u32, _: &mut Emitter<u32>) -> DoResult {
        self.2.push(u8::try_from(x)?.into());
        Ok(())
    }

    fn finish_bundle(&mut self, out: &mut Emitter<u32>) -> DoResult {
        self.1.push(')');
        out.emit_all(self.2.drain(..));
        Ok(())
    }

    fn teardown(&mut self) -> DoResult {
        self.0.lock().unwrap().push(self.1.clone());
        Ok(())
    }
}

#[test]
fn a_do_fn_goes_through_its_life_cycle() {
    with_each_worker_count(|| {
        let (lives, p) = (Arc::<Mutex<Vec<String>>>::default(), Pipeline::new());
        let do_fn = Logged(lives.clone(), String::new(), Vec::new());
        let buffered = p.create(0..200).par_do(do_fn.clone());
        assert_eq!(buffered.to_vec().unwrap(), Vec::from_iter(0..200));
        let whole = std::mem::take(&mut *lives.lock().unwrap());
        assert!(!whole.is_empty() && whole.iter().all(|life| life.replace("()", "") == "<"));

        let error = p
            .create([1, 999])
            .par_do(do_fn)
            .to_vec()
            .unwrap_err()
            .to_string();
        assert!(
            error.contains("`Logged`") && error.ends_with("on element 999"),
            "{error}"
        );
        assert!(lives.lock().unwrap().iter().any(|life| life.ends_with('(')));
    });
}
