//! Runs a marked function as Rust and on the GPU, on seeded random inputs, and compares the two.

use crate::Outcome;
use beamcell::Element;
use beamcell::prelude::*;
use fastrand::Rng;
use std::fmt::Debug;
use std::panic::{AssertUnwindSafe, catch_unwind};

const INPUTS: usize = 10_000;
/// A failure ends its run, so each of these takes a run of its own.
const FAILING_INPUTS: usize = 300;

pub fn ensure(holds: bool, otherwise: impl FnOnce() -> String) -> Outcome {
    if holds {
        Ok(())
    } else {
        Err(otherwise().into())
    }
}

pub fn equal<T: PartialEq + Debug>(found: T, expected: T) -> Outcome {
    ensure(found == expected, || {
        let found = format!("{found:?}");
        let [found, expected] = [found, format!("{expected:?}")]
            .map(|it| beamcell::display::shorten(&it, 300).into_owned());
        format!("found {found}, and expected {expected}")
    })
}

/// That the outcome is an error with all of these texts in it.
pub fn fails_with<T>(outcome: beamcell::Result<T>, texts: &[&str]) -> Outcome {
    let error = outcome.err().ok_or("it did not fail")?.to_string();
    let has_all = texts.iter().all(|text| error.contains(text));
    ensure(has_all, || format!("expected {texts:?} in: {error}"))
}

/// Bit for bit, except that all NaNs are equal.
pub fn exactly<U: Debug>(a: &U, b: &U) -> bool {
    format!("{a:?}") == format!("{b:?}")
}

/// Within a relative `tolerance`, which below 1 is an absolute one.
pub fn within(tolerance: f64, a: f64, b: f64) -> bool {
    exactly(&a, &b) || b.is_finite() && (a - b).abs() <= tolerance * b.abs().max(1.0)
}

/// Where Rust gives a value, the GPU has to give one that `agrees`. Where it panics, the GPU has to
/// fail, with the same message.
pub fn compare<T, U>(
    f: impl Fn(T) -> U + Copy + Send + Sync + 'static,
    mut draw: impl FnMut(&mut Rng) -> T,
    agrees: fn(&U, &U) -> bool,
) -> Outcome
where
    T: Element + gpu::Value + Debug,
    U: Element + gpu::Value + Debug,
{
    let (mut rng, name) = (Rng::with_seed(7), std::any::type_name_of_val(&f));
    let (mut good, mut expected, mut bad) = (Vec::new(), Vec::new(), Vec::new());
    for input in (0..INPUTS).map(|_| draw(&mut rng)) {
        match catch_unwind(AssertUnwindSafe(|| f(input))) {
            Ok(output) => (good.push(input), expected.push(output)).0,
            Err(panic) => {
                let text = panic.downcast_ref::<&str>().map(|it| it.to_string());
                bad.push((input, text.or(panic.downcast_ref::<String>().cloned())));
            }
        }
    }
    ensure(good.len() > INPUTS / 4, || {
        format!("{name} panics too often")
    })?;
    let on_gpu = |inputs: Vec<T>| Pipeline::new().create(inputs).gpu_map(f).to_vec();
    let found = on_gpu(good.clone())?;
    equal(found.len(), expected.len())?;
    for ((input, found), expected) in good.iter().zip(&found).zip(&expected) {
        ensure(agrees(found, expected), || {
            format!("{name} of {input:?} is {expected:?}, and on the GPU {found:?}")
        })?;
    }
    for (input, message) in bad.into_iter().take(FAILING_INPUTS) {
        fails_with(on_gpu(vec![input]), &[&message.unwrap_or_default()])
            .map_err(|error| format!("{name} of {input:?} panics, but on the GPU {error}"))?;
    }
    Ok(())
}

/// An integer of `bits` bits to cast from, more often than not a small one or one near a limit.
pub fn integer(rng: &mut Rng, bits: u32) -> u64 {
    let near = |rng: &mut Rng, centre: u64| centre.wrapping_add_signed(rng.i64(-2..=2));
    let shift = rng.u32(0..bits);
    match rng.u8(0..6) {
        0 => near(rng, 0),
        1 => near(rng, 1 << (bits - 1)),
        2 => near(rng, 1 << shift),
        3 => rng.i64(-12..=12) as u64,
        4 => (rng.i64(..) >> (63 - shift)) as u64,
        _ => rng.u64(..),
    }
}

/// Often a special value, a half, or one near an integer type's limit.
pub fn float(rng: &mut Rng) -> f64 {
    let magnitude = match rng.u8(0..6) {
        0 => [0.0, 1.0, f64::INFINITY, f64::NAN, f64::MAX, 1e-40, 5e-324][rng.usize(0..7)],
        1 => f64::from(rng.u8(0..20)) / 2.0,
        2 => 2_f64.powi([7, 8, 15, 16, 31, 32, 63, 64][rng.usize(0..8)]) + rng.f64() * 4.0 - 2.0,
        3 => 10_f64.powf(rng.f64() * 40.0 - 20.0),
        _ => rng.f64() * 10.0,
    };
    if rng.bool() { magnitude } else { -magnitude }
}
