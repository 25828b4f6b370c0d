//! The type of a CSV column, from all its values.

use crate::io::spelling::{self, Misread};
use crate::schema::DataType;

const CANDIDATES: [DataType; 4] = [
    DataType::Bool,
    DataType::I64,
    DataType::F64,
    DataType::Timestamp,
];

/// For each candidate, whether all values so far can be read as it. `None` before the first.
#[derive(Clone, Copy, Default)]
pub(super) struct Inferred(Option<[bool; 4]>);

/// Whether it is a few digits with no zero before them, which fit both kinds of number.
fn is_plain_integer(text: &str) -> bool {
    matches!(text.as_bytes(), [b'0'] | [b'1'..=b'9', ..])
        && text.len() <= 15
        && text.bytes().all(|byte| byte.is_ascii_digit())
}

impl Inferred {
    pub fn observe(&mut self, text: &str, ask: &dyn Fn(spelling::Question) -> Option<bool>) {
        if self.0 == Some([false; 4]) || spelling::is_missing(text) {
            return;
        }
        if self.0.is_some_and(|fits| !fits[0] && !fits[3]) && is_plain_integer(text) {
            return;
        }
        let text = text.trim();
        // An identifier would lose its zeros, its plus or its last digits as a number.
        let digits = text.strip_prefix('-').unwrap_or(text).as_bytes();
        let is_whole = digits.iter().all(u8::is_ascii_digit);
        let is_identifier =
            || matches!(digits, [b'0', b'0'..=b'9', ..] | [b'+', ..]) || digits.contains(&b' ');
        let fits = |data_type: &DataType| match data_type {
            DataType::Bool => {
                text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false")
            }
            DataType::I64 | DataType::F64 if is_identifier() => false,
            DataType::F64 if is_whole && digits.len() > 15 => false,
            DataType::Timestamp if is_whole => false,
            _ => match spelling::read(text, data_type, ask) {
                // `12.0` reads as an integer, but shows that the column is not one.
                Ok(_) if *data_type == DataType::I64 && !is_whole => text
                    .rsplit(['.', ','])
                    .next()
                    .is_some_and(|last| last.len() == 3 && !text.starts_with('0')),
                Ok(_) | Err(Misread::Ambiguous(_)) => true,
                Err(Misread::Wrong) => false,
            },
        };
        for (still, candidate) in self.0.get_or_insert([true; 4]).iter_mut().zip(&CANDIDATES) {
            *still = *still && fits(candidate);
        }
    }

    pub fn merge(&mut self, other: Inferred) {
        let both = |a: [bool; 4], b: [bool; 4]| std::array::from_fn(|it| a[it] && b[it]);
        self.0 = self.0.into_iter().chain(other.0).reduce(both);
    }

    pub fn data_type(self) -> DataType {
        let first = self.0.and_then(|fits| fits.iter().position(|&fits| fits));
        first.map_or(DataType::Text, |index| CANDIDATES[index].clone())
    }
}
