//! The built-in `CombineFn`s.

use crate::{CombineFn, Element};
use std::marker::PhantomData;

/// A number that `sum_globally` and `sum_per_key` can add up. The default is zero.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be summed",
    note = "first take a number out of it with `map` or `map_values`, or use `reduce_globally` or \
            `reduce_per_key`"
)]
pub trait Summable: Element + Default {
    /// `None` on overflow.
    fn checked_sum(&self, other: Self) -> Option<Self>;
}

macro_rules! summable {
    (|$a:ident, $b:ident| $sum:expr; $($type:ty),*) => {$(
        impl Summable for $type {
            #[inline]
            fn checked_sum(&self, $b: Self) -> Option<Self> {
                let $a = *self;
                $sum
            }
        }
    )*};
}

summable!(|a, b| a.checked_add(b); i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, u128, usize,
    std::time::Duration);
summable!(|a, b| Some(a + b); f32, f64);

macro_rules! stateless {
    ($($name:ident),*) => {$(
        pub(super) struct $name<T>(PhantomData<fn(T)>);

        impl<T> $name<T> {
            pub fn new() -> Self {
                Self(PhantomData)
            }
        }
    )*};
}

pub(super) use stateless;
stateless!(Count, Sum, Gather);

/// Most keys have few values, so the first gets room for itself alone.
#[inline]
pub(super) fn gather<T>(values: &mut Vec<T>, value: T) {
    if values.capacity() == 0 {
        values.reserve_exact(1);
    }
    values.push(value);
}

impl<T: 'static> CombineFn for Count<T> {
    type Input = T;
    type Accumulator = u64;
    type Output = u64;

    fn create(&self) -> u64 {
        0
    }

    fn add(&self, count: &mut u64, _: T) {
        *count += 1;
    }

    fn merge(&self, count: &mut u64, other: u64) {
        *count += other;
    }

    fn extract(&self, count: u64) -> u64 {
        count
    }
}

#[cold]
fn overflow(type_name: &str) -> ! {
    super::fail(format!("overflow: the sum does not fit in `{type_name}`"))
}

impl<T: Summable> CombineFn for Sum<T> {
    type Input = T;
    type Accumulator = T;
    type Output = T;

    fn create(&self) -> T {
        T::default()
    }

    fn add(&self, sum: &mut T, value: T) {
        match sum.checked_sum(value) {
            Some(new) => *sum = new,
            None => overflow(std::any::type_name::<T>()),
        }
    }

    fn merge(&self, sum: &mut T, other: T) {
        self.add(sum, other);
    }

    fn extract(&self, sum: T) -> T {
        sum
    }
}

impl<T: Element> CombineFn for Gather<T> {
    type Input = T;
    type Accumulator = Vec<T>;
    type Output = Vec<T>;
    const GROWS: bool = true;

    fn create(&self) -> Vec<T> {
        Vec::new()
    }

    fn add(&self, values: &mut Vec<T>, value: T) {
        gather(values, value);
    }

    fn merge(&self, values: &mut Vec<T>, mut other: Vec<T>) {
        values.append(&mut other);
    }

    fn extract(&self, values: Vec<T>) -> Vec<T> {
        values
    }
}

pub(super) struct Reduce<T, F>(F, PhantomData<fn(T)>);

impl<T, F> Reduce<T, F> {
    pub fn new(f: F) -> Self {
        Reduce(f, PhantomData)
    }
}

impl<T: Element, F: Fn(T, T) -> T + Send + Sync + 'static> CombineFn for Reduce<T, F> {
    type Input = T;
    type Accumulator = Option<T>;
    type Output = T;

    fn create(&self) -> Option<T> {
        None
    }

    fn add(&self, so_far: &mut Option<T>, value: T) {
        *so_far = Some(match so_far.take() {
            Some(earlier) => self.0(earlier, value),
            None => value,
        });
    }

    fn merge(&self, so_far: &mut Option<T>, other: Option<T>) {
        if let Some(value) = other {
            self.add(so_far, value);
        }
    }

    fn extract(&self, so_far: Option<T>) -> T {
        so_far.expect("it has a result")
    }

    fn has_result(&self, so_far: &Option<T>) -> bool {
        so_far.is_some()
    }
}
