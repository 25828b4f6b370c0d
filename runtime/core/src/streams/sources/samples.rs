//! Made-up streams to try things on. Each element depends only on the seed and its number.

use crate::{PCollection, Pipeline, Sequence, Timestamp};
use fastrand::Rng;
use serde_json::json;

const WORDS: &str = "the tide and a boat in harbour wind of sail north rope gull comes over stone \
    light under grey morning net salt turns slowly home";

fn rng(seed: u64, number: u64) -> Rng {
    Rng::with_seed(xxhash_rust::xxh3::xxh3_64_with_seed(
        &number.to_le_bytes(),
        seed,
    ))
}

fn line(mut rng: Rng) -> String {
    let words: Vec<&str> = WORDS.split(' ').collect();
    // Earlier words are more common.
    let pick = |rng: &mut Rng| words[(rng.f64().powi(2) * words.len() as f64) as usize];
    let line: Vec<&str> = (0..rng.usize(4..10)).map(|_| pick(&mut rng)).collect();
    line.join(" ")
}

/// The cabs report in turn, and each ride has as many points.
fn ride_point(seed: u64, number: u64, time: Timestamp) -> String {
    const CABS: u64 = 20;
    const POINTS: u64 = 12;
    let (cab, turn) = (number % CABS, number / CABS + number % CABS);
    let (ride, point) = (turn / POINTS * CABS + cab, turn % POINTS);
    let mut of_ride = rng(seed, ride);
    let mut along = |middle: f64| {
        let (from, step) = (middle + of_ride.f64() * 0.1, (of_ride.f64() - 0.5) * 0.004);
        ((from + step * point as f64) * 1e5).round() / 1e5
    };
    let (latitude, longitude) = (along(40.7), along(-74.02));
    let cents = of_ride.u64(30..250);
    let status = match point {
        0 => "pickup",
        _ if point == POINTS - 1 => "dropoff",
        _ => "enroute",
    };
    // Reports take up to a second to arrive.
    let timestamp = time.plus_micros(-rng(!seed, number).i64(0..1_000_000));
    let report = json!({
        "ride_id": format!("{:016x}", of_ride.u64(..)),
        "point_idx": point,
        "latitude": latitude,
        "longitude": longitude,
        "timestamp": timestamp,
        "meter_reading": (cents * (point + 1)) as f64 / 100.0,
        "meter_increment": cents as f64 / 100.0,
        "ride_status": status,
        "passenger_count": of_ride.u8(1..=5),
    });
    report.to_string()
}

impl Pipeline {
    /// A stream of 20 made-up lines of text a second.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// # let folder = tempfile::tempdir()?;
    /// # ib::options().cache_root(folder.path());
    /// let lines = Pipeline::new().sample_lines(1);
    /// assert_eq!(lines.to_vec_with(|it| it.n(2))?.len(), 2);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn sample_lines(self, seed: u64) -> PCollection<String> {
        let numbers = self.generate_sequence(Sequence::every("50ms"));
        numbers
            .map(move |number| line(rng(seed, number)))
            .named("sample_lines")
    }

    /// A stream of 100 made-up reports from taxis a second, as JSON with the fields of the public
    /// Pub/Sub topic `taxirides-realtime`.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// # let folder = tempfile::tempdir()?;
    /// # ib::options().cache_root(folder.path());
    /// let reports = Pipeline::new().sample_taxi_rides(1);
    /// assert!(reports.to_vec_with(|it| it.n(1))?[0].contains("ride_status"));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn sample_taxi_rides(self, seed: u64) -> PCollection<String> {
        let numbers = self.generate_sequence(Sequence::every("10ms"));
        let reports = numbers.flat_map_into(move |number, out| {
            out.emit(ride_point(seed, number, out.timestamp()));
        });
        reports.named("sample_taxi_rides")
    }
}
