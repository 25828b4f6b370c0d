//! Random numbers that are the same on the CPU and on a GPU. `cuda/random.cuh` is the other half.

use crate::Value;
use crate::value::{Field, Ty};

/// A generator for simulations, not for secrets: xoshiro128++, seeded through SplitMix64.
///
/// Seeds that are close, such as 0, 1 and 2, give unrelated streams, so an element's number is a
/// good seed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rng {
    state: [u32; 4],
}

// SAFETY: its one field is listed. Any state is safe to use.
unsafe impl Value for Rng {
    fn ty() -> Ty {
        let state = Field::of::<[u32; 4]>("state", std::mem::offset_of!(Rng, state));
        Ty::record::<Rng>("Rng", vec![state])
    }
}

#[inline]
fn split_mix(seed: u64, draw: u64) -> u64 {
    let z = seed.wrapping_add(draw.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    z ^ (z >> 31)
}

// Inlined any later, the state stays packed in two words, and a draw takes a third longer.
impl Rng {
    #[inline(always)]
    pub fn new(seed: u64) -> Rng {
        let (a, b) = (split_mix(seed, 1), split_mix(seed, 2));
        let state = [a as u32, (a >> 32) as u32, b as u32, (b >> 32) as u32];
        Rng { state }
    }

    #[inline(always)]
    pub fn u32(&mut self) -> u32 {
        let [a, b, c, d] = self.state;
        let (ac, bd) = (a ^ c, b ^ d);
        self.state = [a ^ bd, b ^ ac, ac ^ (b << 9), bd.rotate_left(11)];
        a.wrapping_add(d).rotate_left(7).wrapping_add(a)
    }

    #[inline(always)]
    pub fn u64(&mut self) -> u64 {
        u64::from(self.u32()) << 32 | u64::from(self.u32())
    }

    /// Uniform, from 0 up to but not including 1.
    #[inline(always)]
    pub fn f32(&mut self) -> f32 {
        (self.u32() >> 8) as f32 / (1 << 24) as f32
    }

    /// Uniform, from 0 up to but not including 1. It takes twice as long as [`f32`](Self::f32).
    #[inline(always)]
    pub fn f64(&mut self) -> f64 {
        (self.u64() >> 11) as f64 / (1_u64 << 53) as f64
    }

    /// Normal, with mean 0 and variance 1. The devices may differ in its last digits.
    #[inline(always)]
    pub fn normal(&mut self) -> f64 {
        let radius = (-2.0 * (1.0 - self.f64()).ln()).sqrt();
        radius * (std::f64::consts::TAU * self.f64()).cos()
    }
}

#[cfg(test)]
mod tests {
    use super::Rng;

    #[test]
    fn first_draws_of_neighbouring_seeds_have_the_right_moments() {
        let mean = |draw: fn(Rng) -> f64| (0..40_000).map(Rng::new).map(draw).sum::<f64>() / 4e4;
        assert!((mean(|mut it| it.f32().into()) - 0.5).abs() < 0.005);
        assert!((mean(|mut it| it.f64() * it.f64()) - 0.25).abs() < 0.005);
        assert!(mean(|mut it| it.normal()).abs() < 0.02);
        assert!((mean(|mut it| it.normal().powi(2)) - 1.0).abs() < 0.03);
    }
}
