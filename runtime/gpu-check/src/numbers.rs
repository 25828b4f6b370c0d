//! Every operator, method and cast, for every type of number.

use crate::Check;
use crate::compare::{compare, exactly, float, integer, within};
use beamcell::prelude::*;

pub const CHECKS: &[Check] = &[
    ("i8", for_i8::check),
    ("i16", for_i16::check),
    ("i32", for_i32::check),
    ("i64", for_i64::check),
    ("isize", for_isize::check),
    ("u8", for_u8::check),
    ("u16", for_u16::check),
    ("u32", for_u32::check),
    ("u64", for_u64::check),
    ("usize", for_usize::check),
    ("f32", for_f32::check),
    ("f64", for_f64::check),
    ("random", random),
];

type Casts = (
    (i8, i16, i32, i64, isize),
    (u8, u16, u32, u64, usize),
    f32,
    f64,
);

/// Defines `casts`, for the module's type `T`.
macro_rules! casts {
    () => {
        #[gpu]
        #[allow(clippy::unnecessary_cast, reason = "each type is cast to itself too")]
        fn casts(a: T) -> Casts {
            let signed = (a as i8, a as i16, a as i32, a as i64, a as isize);
            let unsigned = (a as u8, a as u16, a as u32, a as u64, a as usize);
            (signed, unsigned, a as f32, a as f64)
        }
    };
}

macro_rules! integers {
    ($($module:ident: $type:ty,)* |$a:ident, $b:ident| $own:tt) => {$(
        mod $module {
            use super::*;

            type T = $type;
            casts!();

            #[gpu]
            fn own($a: T, $b: T, operation: u8) -> T {
                match operation $own
            }

            #[gpu]
            fn apply((operation, a, b, n): (u8, T, T, u32)) -> (T, Casts) {
                let order = [a == b, a != b, a < b, a <= b, a > b, a >= b];
                let result = match operation {
                    0 => a + b,
                    1 => a - b,
                    2 => a * b,
                    3 => a / b,
                    4 => a % b,
                    5 => a << b,
                    6 => a >> n,
                    7 => (a & b) ^ (!a | n as T),
                    8 => a.pow(n),
                    9 => a.div_euclid(b),
                    10 => a.rem_euclid(b),
                    11 => a.clamp(b, n as T),
                    12 => a.wrapping_add(b),
                    13 => a.wrapping_sub(b),
                    14 => a.wrapping_mul(b),
                    15 => a.wrapping_neg(),
                    16 => a.wrapping_shl(n),
                    17 => a.wrapping_shr(n),
                    18 => a.saturating_add(b),
                    19 => a.saturating_sub(b),
                    20 => a.saturating_mul(b),
                    21 => a.rotate_left(n),
                    22 => a.rotate_right(n),
                    23 => a.count_ones() as T,
                    24 => a.leading_zeros() as T,
                    25 => a.trailing_zeros() as T,
                    26 => (a.abs_diff(b) / 2) as T,
                    27 => a.min(b),
                    28 => a.max(b),
                    29 | 30 => order[n as usize % 6] as T,
                    _ => own(a, b, operation - 31),
                };
                (result, casts(a))
            }

            pub fn check() -> crate::Outcome {
                let draw = |rng: &mut fastrand::Rng| {
                    let [a, b] = [(); 2].map(|()| integer(rng, T::BITS) as T);
                    (rng.u8(0..34), a, b, rng.u32(0..T::BITS + 8))
                };
                compare(apply, draw, exactly)
            }
        }
    )*};
}

integers! {
    for_i8: i8, for_i16: i16, for_i32: i32, for_i64: i64, for_isize: isize,
    |a, b| { 0 => -a, 1 => a.abs(), _ => b.signum() }
}

integers! {
    for_u8: u8, for_u16: u16, for_u32: u32, for_u64: u64, for_usize: usize,
    |a, b| { 0 => a.is_multiple_of(b) as T, 1 => a >> b, _ => a | b }
}

macro_rules! floats {
    ($($module:ident: $type:ident within $tolerance:literal),*) => {$(
        mod $module {
            use super::*;

            type T = $type;
            casts!();

            #[gpu]
            fn exact((operation, a, b, c): (u8, T, T, T)) -> (T, [bool; 6], Casts) {
                let result = match operation {
                    0 => a * b + c,
                    1 => a.mul_add(b, c),
                    2 => -a - b,
                    3 => a / b,
                    4 => a % b,
                    5 => a.sqrt(),
                    6 => a.abs(),
                    7 => a.floor(),
                    8 => a.ceil(),
                    9 => a.round(),
                    10 => a.trunc(),
                    11 => a.fract(),
                    12 => a.recip(),
                    13 => a.signum(),
                    14 => a.copysign(b),
                    // Of two zeros, Rust may give either.
                    15 => a.min(b) + 0.0,
                    16 => $type::max(a, b) + 0.0,
                    17 => a.clamp(b, c),
                    18 => a.rem_euclid(b),
                    19 => a.div_euclid(b),
                    _ => $type::from_bits(a.to_bits() ^ 5),
                };
                let tests = [a < b, a >= b, a != b, a.is_nan(), a.is_finite(), a.is_infinite()];
                (result, tests, casts(a))
            }

            #[gpu]
            fn rounded((operation, a, b): (u8, T, T)) -> T {
                match operation {
                    0 => a.exp(),
                    1 => a.exp2(),
                    2 => a.exp_m1(),
                    3 => a.ln(),
                    4 => a.ln_1p(),
                    5 => a.log2(),
                    6 => a.log10(),
                    7 => a.sin(),
                    8 => a.cos(),
                    9 => a.tan(),
                    10 => a.asin(),
                    11 => a.acos(),
                    12 => a.atan(),
                    13 => a.atan2(b),
                    14 => a.sinh(),
                    15 => a.cosh(),
                    16 => a.tanh(),
                    17 => a.cbrt(),
                    18 => a.hypot(b),
                    19 => a.powf(b),
                    _ => a.powi(b as i32 % 9),
                }
            }

            pub fn check() -> crate::Outcome {
                let draw = |rng: &mut fastrand::Rng| {
                    (rng.u8(0..21), float(rng) as T, float(rng) as T, float(rng) as T)
                };
                compare(exact, draw, exactly)?;
                compare(
                    rounded,
                    |rng| (rng.u8(0..21), float(rng) as T, float(rng) as T),
                    |&a, &b| within($tolerance, a.into(), b.into()),
                )
            }
        }
    )*};
}

floats!(for_f32: f32 within 1e-5, for_f64: f64 within 1e-13);

#[gpu]
fn skip(rng: &mut gpu::Rng, draws: u64) {
    for _ in 0..draws {
        rng.u32();
    }
}

#[gpu]
fn draws(seed: u64) -> ((u32, u64, f32, f64), f64) {
    let mut rng = gpu::Rng::new(seed);
    skip(&mut rng, seed % 5);
    ((rng.u32(), rng.u64(), rng.f32(), rng.f64()), rng.normal())
}

fn random() -> crate::Outcome {
    compare(
        draws,
        |rng| integer(rng, 64),
        |a, b| a.0 == b.0 && within(1e-13, a.1, b.1),
    )
}
