//! Splits text into records and fields. Fields are borrowed, unless they hold an escaped quote.

use crate::io::lines::count_lines;
use std::borrow::Cow;

pub(super) struct Records<'t> {
    rest: &'t str,
    delimiter: u8,
    /// Whether to pass over spaces after a delimiter.
    pub is_spaced: bool,
    next_line: u64,
    /// The last record's first line, text and fields.
    pub line: u64,
    pub text: &'t str,
    pub fields: Vec<Cow<'t, str>>,
    pub is_unclosed: bool,
}

impl<'t> Records<'t> {
    pub fn new(text: &'t str, delimiter: u8, first_line: u64) -> Self {
        Records {
            rest: text,
            delimiter,
            is_spaced: false,
            next_line: first_line,
            line: 0,
            text: "",
            fields: Vec::new(),
            is_unclosed: false,
        }
    }

    /// Moves to the next record that is not blank, and says whether there was one.
    #[inline]
    pub fn advance(&mut self) -> bool {
        while !self.rest.is_empty() {
            self.fields.clear();
            let rest = self.rest;
            self.line = self.next_line;
            let end = match memchr::memchr3(b'\n', b'\r', b'"', rest.as_bytes()) {
                _ if self.is_spaced => self.split_quoted(0),
                Some(at) if rest.as_bytes()[at] == b'"' => {
                    self.split_plain(&rest[..at]);
                    let begun = self.fields.pop().unwrap_or_default();
                    self.split_quoted(at - begun.len())
                }
                end => self.split_plain(&rest[..end.unwrap_or(rest.len())]),
            };
            let ending;
            (self.text, ending) = rest.split_at(end);
            self.rest = ending
                .strip_prefix("\r\n")
                .or(ending.get(1..))
                .unwrap_or_default();
            self.next_line += 1;
            // `""` alone is how a single column's empty value is written.
            if self.text == "\"\""
                || self
                    .fields
                    .iter()
                    .any(|field| !field.trim_ascii_start().is_empty())
            {
                return true;
            }
        }
        false
    }

    /// Looks at eight bytes at once, since fields are too short for `memchr` to pay.
    #[inline(always)]
    fn split_plain(&mut self, line: &'t str) -> usize {
        const LOW: u64 = u64::from_ne_bytes([0x7f; 8]);
        let delimiters = u64::from_ne_bytes([self.delimiter; 8]);
        let (words, tail) = line.as_bytes().as_chunks::<8>();
        let mut last = [!self.delimiter; 8];
        last.iter_mut()
            .zip(tail)
            .for_each(|(byte, tail)| *byte = *tail);
        let mut start = 0;
        for (index, word) in words.iter().chain([&last]).enumerate() {
            let differences = u64::from_le_bytes(*word) ^ delimiters;
            let mut found = !(((differences & LOW) + LOW) | differences | LOW);
            while found != 0 {
                let at = index * 8 + found.trailing_zeros() as usize / 8;
                self.fields.push(Cow::Borrowed(&line[start..at]));
                (start, found) = (at + 1, found & (found - 1));
            }
        }
        self.fields.push(Cow::Borrowed(&line[start..]));
        line.len()
    }

    /// From the field that starts at `at`.
    fn split_quoted(&mut self, mut at: usize) -> usize {
        let (text, bytes) = (self.rest, self.rest.as_bytes());
        let first_ending = at + memchr::memchr2(b'\n', b'\r', &bytes[at..]).unwrap_or(bytes.len());
        loop {
            let mut field = Cow::Borrowed("");
            let mut is_first_part = true;
            while bytes.get(at) == Some(&b'"') {
                let close = memchr::memchr(b'"', &bytes[at + 1..]).map(|len| at + 1 + len);
                self.is_unclosed = close.is_none();
                let close = close.unwrap_or(bytes.len());
                // After the first part, the opening quote is the second of a doubled one.
                field += &text[at + usize::from(std::mem::take(&mut is_first_part))..close];
                at = bytes.len().min(close + 1);
            }
            let ends = [self.delimiter, b'\n', b'\r'];
            let len = bytes[at..]
                .iter()
                .position(|it| ends.iter().any(|end| end == it));
            let end = len.map_or(bytes.len(), |len| at + len);
            field += &text[at..end];
            self.fields.push(field);
            if bytes.get(end) != Some(&self.delimiter) {
                if end > first_ending {
                    self.next_line += count_lines(&bytes[..end]);
                }
                return end;
            }
            at = end + 1;
            while self.is_spaced && bytes.get(at) == Some(&b' ') {
                at += 1;
            }
        }
    }
}
