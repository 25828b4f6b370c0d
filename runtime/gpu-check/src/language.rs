//! Control flow, patterns, structs, references, constants and the order of evaluation.

use crate::Check;
use crate::compare::{compare, exactly, float, integer};
use beamcell::prelude::*;
use fastrand::Rng;

pub const CHECKS: &[Check] = &[
    ("inference", || {
        compare(inferred, |rng| integer(rng, 64), exactly)
    }),
    ("loops", || {
        compare(
            loops,
            |rng| (rng.i8(..), rng.i8(..), rng.usize(0..40)),
            exactly,
        )
    }),
    ("jumps", || compare(jumps, |rng| rng.u32(0..3000), exactly)),
    ("patterns", || {
        compare(
            patterns,
            |rng| (integer(rng, 32) as i32, rng.u8(..), rng.bool()),
            exactly,
        )
    }),
    ("structs", || compare(structs, body, exactly)),
    ("arrays", || {
        compare(
            arrays,
            |rng| ([(); 6].map(|()| rng.i16(-99..99)), rng.usize(0..7)),
            exactly,
        )
    }),
    ("order", || {
        compare(order, |rng| (rng.i32(-9..9), rng.i32(-9..9)), exactly)
    }),
];

/// Each literal has its type from a later use, or else Rust's default.
#[gpu]
#[expect(
    clippy::nonminimal_bool,
    clippy::unnecessary_cast,
    reason = "these forms are under test"
)]
fn inferred(x: u64) -> (u64, u8, f32, f64, i64, bool) {
    let (mut wide, mut narrow, mut single, double) = (1, 250, 0.1, 0.1);
    wide <<= 40;
    narrow += (x % 8) as u8;
    single *= (x % 1000) as f32;
    let default = 1 << (x % 34);
    let least = i64::from(-128_i8) + -9_223_372_036_854_775_808 / 2 + 3_000_000_000 as i64;
    let product = double * f64::from(x as u16);
    (
        wide ^ x,
        narrow,
        single,
        product,
        least + default as i64,
        !(x > 9) ^ true,
    )
}

#[gpu]
fn mix(hash: &mut u64, value: i64) {
    *hash = hash.wrapping_mul(31).wrapping_add(value as u64);
}

#[gpu]
fn loops((from, to, step): (i8, i8, usize)) -> u64 {
    let mut hash = 0;
    for mut i in from..to {
        i /= 2;
        mix(&mut hash, i as i64);
    }
    for i in from..=i8::MAX {
        mix(&mut hash, i as i64);
    }
    for (count, i) in (from..to).rev().step_by(step).enumerate() {
        mix(&mut hash, i as i64 * count as i64);
    }
    for i in (from..=to).step_by(step).rev() {
        mix(&mut hash, i as i64);
    }
    for i in (0..=u64::MAX).step_by(usize::MAX / step) {
        mix(&mut hash, i as i64);
    }
    hash
}

#[gpu]
fn jumps(start: u32) -> (u32, u32, u32) {
    assert_ne!(start % 100, 0, "{start} is too round");
    let (mut n, mut steps) = (start, 0);
    let last = loop {
        if n == 1 || steps == 60 {
            break n;
        } else if n % 2 == 1 {
            (n, steps) = (3 * n + 1, steps + 1);
            continue;
        }
        n /= 2;
    };
    let mut found = 0;
    'outer: for a in 1..20 {
        let mut b = 0;
        while b < a {
            b += 1;
            if (a + b) % 7 == 0 {
                continue 'outer;
            }
            if a * b > start {
                break 'outer;
            }
            found += 1;
        }
    }
    let size = 'size: {
        if start < 10 {
            break 'size 1;
        }
        if start % 97 == 5 {
            return (0, 0, 0);
        }
        if start % 97 == 6 {
            panic!("not this one");
        }
        2
    };
    (last + steps, found, size)
}

const LIMIT: i32 = 12;

#[gpu]
fn patterns(input: (i32, u8, bool)) -> (i32, u8) {
    let kind = match input {
        (0, _, true) => 0,
        (i32::MIN | -1, _, _) => 1,
        (LIMIT, b'a'..=b'z', _) => 2,
        (n @ -9..-2, byte, false) if byte > 100 => n,
        (..0, 200.., flag) => flag as i32 + 3,
        (n, 7, _) if n > 0 => unreachable!(),
        (n, _, _) => {
            let n = n / 2;
            n + 5
        }
    };
    let borrowed = &input;
    let (_, byte, _) = &borrowed;
    let &(_, copied, _) = borrowed;
    let [low, high] = [*byte & 15, copied >> 4];
    (kind, low * high)
}

#[gpu]
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Point(f32, f32);

/// rustc reorders and pads these fields, and two of the names are words of C.
#[gpu]
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Body {
    class: u8,
    double: f64,
    is_fixed: bool,
    path: [Point; 2],
    tag: (u8, u32, u8),
}

const REST: Body = Body {
    class: 3,
    double: f64::NEG_INFINITY,
    is_fixed: true,
    path: [Point(0.5, -0.0), Point(std::f32::consts::PI, 2.0)],
    tag: (1, 2, 3),
};

fn body(rng: &mut Rng) -> Body {
    Body {
        class: rng.u8(..),
        double: float(rng),
        is_fixed: rng.bool(),
        path: [(); 2].map(|()| Point(rng.f32(), rng.f32())),
        tag: (rng.u8(..), rng.u32(..), rng.u8(..)),
    }
}

mod geometry {
    use super::*;

    #[gpu]
    pub fn shift(Point(x, y): &mut Point, by: &Point) {
        *x += by.0;
        *y -= by.1;
    }
}

#[gpu]
fn structs(mut body: Body) -> (Body, Body) {
    let before = body;
    geometry::shift(&mut body.path[1], &REST.path[before.class as usize % 2]);
    body.tag.2 += body.class / 8;
    let Body {
        class,
        path: [first, _],
        ..
    } = body;
    let other = Body {
        path: [Point(first.1, f32::from(class)), before.path[1]],
        class: class / 2,
        ..if body.is_fixed { REST } else { before }
    };
    (body, other)
}

const PRIMES: [i16; 5] = [2, 3, 5, 7, 11];

#[gpu]
fn sort(items: &mut [i16]) {
    for end in 1..items.len() {
        let mut at = end;
        while at > 0 && items[at - 1] > items[at] {
            (items[at - 1], items[at]) = (items[at], items[at - 1]);
            at -= 1;
        }
    }
}

#[gpu]
fn weigh(items: &[i16]) -> i32 {
    let mut sum = 0;
    for (index, item) in items.iter().rev().enumerate() {
        sum += index as i32 * i32::from(item.abs() + item);
    }
    match items {
        [only] => *only as i32,
        [_, _] => -1,
        _ => sum,
    }
}

#[gpu]
fn arrays((mut items, index): ([i16; 6], usize)) -> ([i16; 6], [[i16; 3]; 2], i32) {
    sort(&mut items);
    for item in &mut items {
        *item *= 2;
    }
    let mut grid = [[PRIMES[index % 6]; 3]; 2];
    for (at, item) in items.iter_mut().enumerate() {
        grid[at / 3][at % 3] += *item;
        *item -= 1;
    }
    // The loop has a copy, which the assignment does not change.
    for item in items {
        items[5] += item;
    }
    grid[1][2] = items[index];
    (
        items,
        grid,
        weigh(&items) + weigh(&PRIMES) + weigh(&[7]) + weigh(&[7, 7]),
    )
}

#[gpu]
fn bump(counter: &mut i32) -> i32 {
    *counter += 1;
    *counter
}

#[gpu]
fn order((a, b): (i32, i32)) -> [i32; 6] {
    let mut n = a;
    let difference = n - bump(&mut n) * bump(&mut n);
    n += bump(&mut n);
    let guarded = b != 0 && a / b > 0 || bump(&mut n) > 3;
    let mut pair = [0; 2];
    pair[bump(&mut n).rem_euclid(2) as usize] = bump(&mut n);
    let least = n.min(bump(&mut n));
    let a = {
        let a = a * 2;
        a + b
    };
    [difference, guarded as i32, pair[0], pair[1], least, a + n]
}
