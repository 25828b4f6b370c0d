//! Recordings: that a replay equals the live run, and what becomes of a log that is cut or damaged.

use beamcell::ib::recordings::{self, End};
use beamcell::prelude::*;
use beamcell::{Context, Error};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

/// The options are the process's, so one test runs at a time.
fn alone() -> (MutexGuard<'static, ()>, tempfile::TempDir) {
    static TURN: Mutex<()> = Mutex::new(());
    let turn = TURN.lock().unwrap_or_else(|it| it.into_inner());
    let folder = tempfile::tempdir().unwrap();
    let options = ib::options().cache_root(folder.path()).workers(2);
    options
        .recording_size_limit(1 << 30)
        .recording_duration("60s")
        .unwrap();
    (turn, folder)
}

/// Bursts of elements that are out of order, and often late, with pauses between them.
#[derive(Serialize)]
struct Unruly(u64);

impl UnboundedSource for Unruly {
    type Output = (u8, i64);

    fn read(&self, out: &mut Feed<(u8, i64)>) -> DoResult {
        let mut rng = fastrand::Rng::with_seed(self.0);
        for second in 0..30 {
            for _ in 0..rng.choice([0, 3, 3, 40, 40, 1200]).unwrap() {
                let time = Timestamp::from_millis(second * 1000 + rng.i64(-9000..3000));
                out.emit(time, (rng.u8(..5), rng.i64(0..1000)))?;
            }
            out.watermark(Timestamp::from_secs(second - 2))?;
            out.sleep(Duration::from_millis(rng.u64(..6)))?;
        }
        Ok(())
    }
}

#[test]
fn panes_are_the_same_live_and_replayed_with_any_number_of_workers() {
    let _alone = alone();
    for seed in 0..6 {
        let soon = || Trigger::after_processing_time("15ms");
        let window = match seed % 3 {
            0 => Window::fixed("5s").accumulating(),
            1 => Window::sliding("6s", "3s"),
            _ => Window::sessions("40ms"),
        };
        let early = if seed < 3 {
            soon()
        } else {
            Trigger::after_count(70)
        };
        let window = window.triggering(Trigger::after_watermark().early(early).late(soon()));
        let p = Pipeline::new();
        let [a, b] = [2 * seed, 2 * seed + 1].map(|seed| p.read_stream(Unruly(seed)));
        let (odd, even) = (b.filter(|it| it.1 % 2 != 0), b.filter(|it| it.1 % 2 == 0));
        let all = a.flatten([odd, even]);
        let sums = all.window_into(window.allowed_lateness("3s")).sum_per_key();
        let panes = |workers| -> (Vec<(Context, _)>, u64) {
            ib::options().workers(workers);
            let panes = sums.reify_windows().to_vec().unwrap();
            (panes, sums.metrics().unwrap().dropped_as_late())
        };
        let live = panes([1, 2, 4][seed as usize % 3]);
        for timing in [Timing::Early, Timing::OnTime, Timing::Late] {
            assert!(
                live.0.iter().any(|it| it.0.pane.timing == timing),
                "{seed} {timing:?}"
            );
        }
        assert!(live.1 > 0);
        for workers in [1, 2, 4] {
            assert!(panes(workers) == live, "seed {seed}, {workers} workers");
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Kind {
    Plain,
    Sized(u8, i16),
}

/// Has every tag of the coder.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Sample {
    number: i64,
    signed: (i8, i32, i128),
    unsigned: (u16, u32, u64, u128),
    floats: (f32, f64),
    flags: [bool; 2],
    text: String,
    kinds: Vec<Option<Kind>>,
    map: BTreeMap<char, ()>,
    message: KafkaMessage,
}

fn sample(number: i64) -> Sample {
    Sample {
        number,
        signed: (-1, -2, i128::MIN),
        unsigned: (1, 2, u64::MAX, u128::MAX),
        floats: (0.5, -1e300),
        flags: [true, false],
        text: "é".repeat(number as usize * 3 / 2),
        kinds: vec![None, Some(Kind::Plain), Some(Kind::Sized(7, -7))],
        map: [('k', ())].into(),
        message: KafkaMessage {
            timestamp: Some(Timestamp::from_secs(number)),
            ..KafkaMessage::from(("key", [0, 255])).with_header("h", "v")
        },
    }
}

/// 1, 2 and 3, then 100 late, each after a pause.
fn fixture() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1.rec")
}

#[test]
fn a_recording_in_format_1_opens() {
    let samples = Pipeline::new().read_recording::<Sample>(fixture());
    assert_eq!(samples.to_vec().unwrap(), [1, 2, 3, 100].map(sample));
    let numbers = samples.map(|it| it.number);
    let sums = numbers.window_into(Window::fixed("10s")).sum_globally();
    assert_eq!(sums.to_vec().unwrap(), [6]);
    assert_eq!(sums.metrics().unwrap().dropped_as_late(), 1);
}

/// The numbers in a log with these bytes, and what its table says.
fn open(folder: &Path, bytes: &[u8]) -> Result<(Vec<i64>, String), Error> {
    std::fs::write(folder.join("log"), bytes).unwrap();
    let samples = Pipeline::new().read_recording::<Sample>(folder.join("log"));
    let numbers = samples.map(|it| it.number);
    Ok((numbers.to_vec()?, numbers.query().tables()?.remove(0).text))
}

#[test]
fn a_log_that_is_cut_at_any_byte_opens_up_to_its_last_whole_record() {
    let (folder, bytes) = (
        tempfile::tempdir().unwrap(),
        std::fs::read(fixture()).unwrap(),
    );
    let mut counts = Vec::new();
    for len in 0..bytes.len() {
        let (numbers, text) = open(folder.path(), &bytes[..len]).unwrap();
        assert_eq!(numbers, [1, 2, 3, 100][..numbers.len()]);
        assert!(
            text.contains("cut off") || text.contains("finished") && numbers.len() == 4,
            "{text}"
        );
        counts.push(numbers.len());
    }
    assert!(counts.is_sorted());
    counts.dedup();
    assert_eq!(counts, [0, 1, 2, 3, 4]);
}

#[test]
fn damage_to_any_byte_is_an_error_and_so_is_a_newer_format() {
    let (folder, bytes) = (
        tempfile::tempdir().unwrap(),
        std::fs::read(fixture()).unwrap(),
    );
    // A run whose streams have finished has no need of the last record.
    let last = bytes.len() - r#""finished""#.len() - 17;
    for at in 0..last {
        let mut damaged = bytes.clone();
        damaged[at] ^= 1 << (at % 8);
        let error = open(folder.path(), &damaged).unwrap_err().to_string();
        let expected = match at {
            0..12 => "is not a Beamcell recording",
            12..16 => "reads format 1",
            _ => "is damaged in the record at byte",
        };
        assert!(error.contains(expected), "{at}: {error}");
    }
}

static EMITTED: AtomicU64 = AtomicU64::new(0);

/// As fast as it is let, and each element with a key of its own.
#[derive(Serialize)]
struct Flood(u64);

impl UnboundedSource for Flood {
    type Output = (u64, String);

    fn read(&self, out: &mut Feed<Self::Output>) -> DoResult {
        for number in 0..self.0 {
            let time = Timestamp::from_millis(number as i64);
            out.emit(time, (number, "x".repeat(100)))?;
            out.watermark(time)?;
            EMITTED.store(number + 1, Relaxed);
        }
        Ok(())
    }
}

#[test]
fn a_recording_stops_at_its_size_limit_with_all_that_the_source_was_told_it_took() {
    let _alone = alone();
    ib::options().recording_size_limit(300_000);
    let p = Pipeline::new();
    let numbers = p.read_stream(Flood(u64::MAX)).keys().to_vec().unwrap();
    recordings::stop(p).unwrap();
    let description = recordings::describe(p);
    assert_eq!(description.end, Some(End::Size));
    assert!(
        (299_000..302_000).contains(&description.size),
        "{description:?}"
    );
    assert_eq!(numbers, Vec::from_iter(0..description.elements));
    assert!(description.elements - EMITTED.load(Relaxed) <= 1);
}

#[test]
fn a_live_run_holds_a_fast_source_back() {
    let (_turn, folder) = alone();
    let p = Pipeline::new();
    let slow = p.read_stream(Flood(u64::MAX)).map(|(number, _)| {
        if number == 0 {
            // Until the source has stood still for a while.
            let mut seen = u64::MAX;
            while std::mem::replace(&mut seen, EMITTED.load(Relaxed)) != seen && seen < 1 << 20 {
                std::thread::sleep(Duration::from_millis(300));
            }
            panic!("it ran {seen} ahead");
        }
        number
    });
    slow.window_into(Window::fixed("1s"))
        .write_text(folder.path().join("out"));
    let error = p.run().unwrap_err().to_string();
    let ahead: u64 = error.split(' ').nth(2).unwrap().parse().unwrap();
    assert!(ahead < 200_000, "{error}");
}

#[test]
fn keys_are_forgotten_without_mixing_up_the_others() {
    let _alone = alone();
    let numbers = Pipeline::new().read_stream(Flood(100_000)).keys();
    // Keys below 3 recur in every window, and the others come once.
    let keys = numbers.flat_map(|number| [number % 3, number + 3]);
    let counts = keys
        .window_into(Window::sliding("6s", "3s"))
        .count_per_element();
    let mut totals = BTreeMap::new();
    for (key, count) in counts.to_vec().unwrap() {
        *totals.entry(key).or_insert(0) += count;
    }
    let expected = [(0, 66_668), (1, 66_666), (2, 66_666)].into_iter();
    assert!(totals == expected.chain((3..100_003).map(|key| (key, 2))).collect());
}

#[test]
fn a_do_fn_is_set_up_once_for_each_worker_on_a_stream() {
    static OPEN: AtomicU64 = AtomicU64::new(0);
    static OPENED: AtomicU64 = AtomicU64::new(0);

    #[derive(Clone)]
    struct Counting;

    impl DoFn for Counting {
        type Input = u64;
        type Output = u64;

        fn setup(&mut self) -> DoResult {
            OPEN.fetch_add(1, Relaxed);
            OPENED.fetch_add(1, Relaxed);
            Ok(())
        }

        fn process(&mut self, number: u64, out: &mut Emitter<u64>) -> DoResult {
            out.emit(number);
            Ok(())
        }

        fn teardown(&mut self) -> DoResult {
            OPEN.fetch_sub(1, Relaxed);
            Ok(())
        }
    }

    let _alone = alone();
    let numbers = Pipeline::new().generate_sequence(Sequence::every("2ms").take(100));
    assert_eq!(
        numbers.par_do(Counting).to_vec().unwrap(),
        Vec::from_iter(0..100)
    );
    assert_eq!(OPEN.load(Relaxed), 0);
    assert!((1..=2).contains(&OPENED.load(Relaxed)));
}
