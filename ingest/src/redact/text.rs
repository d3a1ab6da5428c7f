//! Bytes that remember their place in the arguments.

use std::ops::Range;

/// Where a byte stands in the arguments, with the backslashes that escaped it.
#[derive(Clone)]
pub(super) struct Origin {
    pub(super) span: Range<usize>,
    /// A shell would expand a `$` here.
    pub(super) expands: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Text<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) origins: &'a [Origin],
}

impl Text<'_> {
    pub(super) fn part(self, range: Range<usize>) -> Self {
        Self { bytes: &self.bytes[range.clone()], origins: &self.origins[range] }
    }

    pub(super) fn skip(self, count: usize) -> Self {
        self.part(count..self.bytes.len())
    }

    /// The end of the run of bytes from `start` that pass the test.
    pub(super) fn run(self, start: usize, test: impl Fn(u8) -> bool) -> usize {
        start + self.bytes[start..].iter().take_while(|&&byte| test(byte)).count()
    }

    /// The name at the start and what follows it, if `separator` stands between them.
    pub(super) fn named(self, separator: u8) -> Option<(Self, Self)> {
        let end = self.run(0, is_name);
        (end > 0 && self.bytes.get(end) == Some(&separator))
            .then(|| (self.part(0..end), self.skip(end + 1)))
    }
}

/// A value in a query, an option list or a connection string ends where the next `name=` begins.
pub(super) fn field_end(value: Text) -> usize {
    let ends = |&at: &usize| {
        b"&;, ".contains(&value.bytes[at]) && value.skip(at + 1).named(b'=').is_some()
    };
    (0..value.bytes.len()).find(ends).unwrap_or(value.bytes.len())
}

/// Where the string that opens `text` closes, or the end of a text that was cut.
pub(super) fn closing_quote(text: &[u8]) -> usize {
    let mut at = 1;
    while at < text.len() && text[at] != text[0] {
        at += 1 + usize::from(text[at] == b'\\');
    }
    at.min(text.len())
}

pub(super) fn is_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"-_.".contains(&byte)
}

pub(super) fn listed(list: &str, word: &[u8]) -> bool {
    list.split(' ').any(|entry| entry.as_bytes() == word)
}
