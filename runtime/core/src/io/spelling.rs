//! Numbers, dates and truth values as people and spreadsheets write them.
//!
//! Where text can be read in two ways, the caller is asked which, and without an answer it is an error.

use crate::Timestamp;
use crate::coder::Token;
use crate::schema::DataType;
use std::borrow::Cow;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Question {
    DecimalComma,
    /// The same, asked of a number with a point, which most files mean as one.
    DecimalCommaDespitePoint,
    DayFirst,
}

pub(super) enum Misread {
    Wrong,
    Ambiguous(Question),
}

type Ask<'a> = &'a dyn Fn(Question) -> Option<bool>;

/// Whether a cell that is not text stands for no value.
pub(super) fn is_missing(text: &str) -> bool {
    let text = text.trim_ascii();
    text.is_empty()
        || !text.as_bytes()[0].is_ascii_digit()
            && ["na", "n/a", "#n/a", "null"]
                .iter()
                .any(|it| text.eq_ignore_ascii_case(it))
}

/// The text as a value of the type.
#[inline]
pub(super) fn read<'t>(
    text: &'t str,
    data_type: &DataType,
    ask: Ask<'_>,
) -> Result<Token<'t>, Misread> {
    macro_rules! numbers {
        ($($kind:ident $is_float:literal),*) => {
            match data_type {
                $(DataType::$kind => match text.parse() {
                    Ok(plain) if !$is_float || point_is_decimal(text, ask) => Token::$kind(plain),
                    _ => Token::$kind(plain_number(text, $is_float, ask)?.parse().map_err(|_| Misread::Wrong)?),
                },)*
                DataType::Bool => truth(text.trim()).ok_or(Misread::Wrong)?,
                DataType::Timestamp => Token::Timestamp(time(text.trim(), ask)?.as_micros()),
                DataType::Bytes => Token::Bytes(text.as_bytes()),
                DataType::Enum => Token::UnitVariant(text.trim()),
                DataType::Text | DataType::Mixed | DataType::Unknown => Token::Text(text),
                _ => return Err(Misread::Wrong),
            }
        };
    }
    Ok(
        numbers!(I8 false, I16 false, I32 false, I64 false, I128 false, U8 false, U16 false, U32 false,
        U64 false, U128 false, F32 true, F64 true),
    )
}

/// What the user is told.
pub(super) fn explain(misread: Misread, text: &str, data_type: &DataType) -> String {
    let text = crate::display::shorten(text, 80);
    match misread {
        Misread::Wrong if is_missing(&text) => {
            format!("there is no value ({text:?}); make the field an `Option`")
        }
        Misread::Wrong => format!("{text:?} cannot be read as {data_type}"),
        Misread::Ambiguous(Question::DayFirst) => format!(
            "{text:?} is ambiguous: the day or the month could come first; \
             say which with `Input::new(path).day_first(true)` or `(false)`"
        ),
        Misread::Ambiguous(_) => format!(
            "{text:?} is ambiguous: its mark could be a decimal one or divide thousands; \
             say which with `Input::new(path).decimal_comma(true)` or `(false)`"
        ),
    }
}

/// The answers to which the text is a clue, because it can be read only with that answer.
pub(super) fn clues(text: &str) -> impl Iterator<Item = (Question, bool)> {
    let text = text.trim();
    let number = || {
        let reads = |comma| regroup(text, comma).is_some();
        (reads(true) != reads(false)).then(|| (Question::DecimalComma, reads(true)))
    };
    let date = || {
        let (parts, _) = split_date(text)?;
        let [first, second] =
            [parts[0], parts[1]].map(|part| part.parse::<u8>().ok().filter(|_| part.len() <= 2));
        ((first? > 12) != (second? > 12)).then_some((Question::DayFirst, first? > 12))
    };
    number().into_iter().chain(date())
}

fn truth(text: &str) -> Option<Token<'static>> {
    let is = |words: [&str; 5]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
    let yes = is(["true", "1", "yes", "y", "t"]).then_some(Token::True);
    yes.or(is(["false", "0", "no", "n", "f"]).then_some(Token::False))
}

/// For text that Rust reads as a number: whether its point, if any, surely divides no thousands.
#[inline]
pub(super) fn point_is_decimal(text: &str, ask: Ask<'_>) -> bool {
    let digits = text.strip_prefix(['-', '+']).unwrap_or(text).as_bytes();
    let may_group = digits.len() <= 7 && matches!(digits, [b'1'..=b'9', .., b'.', _, _, _]);
    !may_group || ask(Question::DecimalCommaDespitePoint) == Some(false)
}

/// The number as Rust writes it, if it is one with this decimal mark.
fn regroup(text: &str, decimal_comma: bool) -> Option<String> {
    let (decimal, group) = if decimal_comma {
        (',', '.')
    } else {
        ('.', ',')
    };
    let digits = text.strip_prefix(['-', '+', '−']).unwrap_or(text);
    let (digits, exponent) = digits.split_at(digits.find(['e', 'E']).unwrap_or(digits.len()));
    let (whole, fraction) = digits.split_once(decimal).unwrap_or((digits, ""));
    let groups: Vec<&str> = whole
        .split([group, ' ', '\u{a0}', '\u{202f}', '\'', '’'])
        .collect();
    let is_grouped = (1..=3).contains(&groups[0].len())
        && !groups[0].starts_with('0')
        && groups[1..].iter().all(|group| group.len() == 3);
    let sign = if text.starts_with(['-', '−']) {
        "-"
    } else {
        ""
    };
    let all_digits = groups
        .iter()
        .chain([&fraction])
        .all(|it| it.bytes().all(|byte| byte.is_ascii_digit()));
    let plain = format!("{sign}{}.{fraction}{exponent}", groups.concat());
    ((groups.len() == 1 || is_grouped) && all_digits && plain.parse::<f64>().is_ok())
        .then_some(plain)
}

#[cold]
fn plain_number<'t>(text: &'t str, is_float: bool, ask: Ask<'_>) -> Result<Cow<'t, str>, Misread> {
    let text = text.trim();
    let plain = match (regroup(text, true), regroup(text, false)) {
        (Some(comma), Some(point)) if comma != point => {
            let question = if text.contains(',') {
                Question::DecimalComma
            } else {
                Question::DecimalCommaDespitePoint
            };
            if ask(question).ok_or(Misread::Ambiguous(question))? {
                comma
            } else {
                point
            }
        }
        (comma, point) => match comma.or(point) {
            Some(plain) => plain,
            None => return Ok(text.into()),
        },
    };
    Ok(match plain.split_once('.') {
        Some((whole, zeros)) if !is_float && zeros.bytes().all(|byte| byte == b'0') => {
            whole.to_owned().into()
        }
        _ => plain.into(),
    })
}

/// A date's three parts, and the time after them.
fn split_date(text: &str) -> Option<([&str; 3], &str)> {
    let mut rest = text;
    let mut part = || {
        rest = rest.trim_start_matches(['/', '-', '.', ',', ' ']);
        let is_number = rest.starts_with(|c: char| c.is_ascii_digit());
        let same_kind = |c: char| {
            if is_number {
                c.is_ascii_digit()
            } else {
                c.is_ascii_alphabetic()
            }
        };
        let (part, after) = rest.split_at(rest.find(|c| !same_kind(c)).unwrap_or(rest.len()));
        rest = after;
        Some(part).filter(|part| !part.is_empty())
    };
    let parts = [part()?, part()?, part()?];
    let has_year = parts[0].len() == 4
        || parts[2].len() == 4
        || parts[2].len() == 2 && !text.contains('.')
        || parts[..2].iter().all(|it| it.len() == 2);
    has_year.then(|| (parts, rest.trim_start_matches([' ', ',', 'T'])))
}

fn month(text: &str) -> Option<u32> {
    const NAMES: [&str; 12] = [
        "january",
        "february",
        "march",
        "april",
        "may",
        "june",
        "july",
        "august",
        "september",
        "october",
        "november",
        "december",
    ];
    let text = text.to_ascii_lowercase();
    NAMES
        .iter()
        .position(|name| text.len() >= 3 && name.starts_with(&text))
        .map(|it| it as u32 + 1)
}

fn time(text: &str, ask: Ask<'_>) -> Result<Timestamp, Misread> {
    if text.as_bytes().get(4) == Some(&b'-')
        && let Some(time) = Timestamp::parse(text)
    {
        return Ok(time);
    }
    let (parts, clock) = split_date(text).ok_or(Misread::Wrong)?;
    let (numbers, names) = (parts.map(|part| part.parse::<u32>().ok()), parts.map(month));
    let (year, month, day) = match (numbers, names) {
        ([Some(year), number, Some(day)], [_, name, _]) if parts[0].len() == 4 => {
            (year, number.or(name).ok_or(Misread::Wrong)?, day)
        }
        ([Some(day), _, Some(year)], [_, Some(month), _])
        | ([_, Some(day), Some(year)], [Some(month), ..]) => (year, month, day),
        ([Some(a), Some(b), Some(year)], _) => {
            let day_first = match (a > 12 || a == b, b > 12) {
                (false, false) if text[parts[0].len()..].starts_with('.') => {
                    ask(Question::DayFirst).unwrap_or(true)
                }
                (false, false) => {
                    ask(Question::DayFirst).ok_or(Misread::Ambiguous(Question::DayFirst))?
                }
                (day_first, _) => day_first,
            };
            if day_first {
                (year, b, a)
            } else {
                (year, a, b)
            }
        }
        _ => return Err(Misread::Wrong),
    };
    // As spreadsheets read two digits.
    let year = year
        + if year < 30 {
            2000
        } else if year < 100 {
            1900
        } else {
            0
        };
    let clock = plain_clock(clock).ok_or(Misread::Wrong)?;
    Timestamp::parse(&format!("{year:04}-{month:02}-{day:02}T{clock}")).ok_or(Misread::Wrong)
}

/// Such as `17:05:00` for `5:05 PM`.
fn plain_clock(text: &str) -> Option<String> {
    let text = text
        .to_ascii_uppercase()
        .replace([' ', '\u{202f}'], "")
        .replace("UTC", "Z");
    if text.is_empty() {
        return Some("00:00".into());
    }
    let (hour, rest) = text.split_once(':')?;
    let hour: u32 = hour.parse().ok()?;
    let (hour, rest) = match (rest.strip_suffix("AM"), rest.strip_suffix("PM")) {
        (Some(rest), _) => (hour % 12, rest),
        (_, Some(rest)) => (hour % 12 + 12, rest),
        _ => (hour, rest),
    };
    Some(format!("{hour:02}:{rest}"))
}
