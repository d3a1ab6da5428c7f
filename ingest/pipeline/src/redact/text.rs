//! Bytes that remember their place in the command line.

use std::ops::Range;

/// Where a byte stands in the command line, with the backslashes that escaped it.
#[derive(Clone)]
pub(super) struct Origin {
    pub span: Range<usize>,
    /// A shell would expand a `$` here.
    pub expands: bool,
}

#[derive(Clone, Copy)]
enum Origins<'a> {
    /// The text is the command line itself, from this offset on.
    Verbatim(usize),
    /// Quotes were removed from the text, so each byte has its own origin.
    Unquoted(&'a [Origin]),
}

#[derive(Clone, Copy)]
pub(super) struct Text<'a> {
    pub bytes: &'a [u8],
    origins: Origins<'a>,
}

/// A word of shell text, without its quotes.
#[derive(Clone, Default)]
pub(super) struct Word {
    bytes: Vec<u8>,
    origins: Vec<Origin>,
}

impl Word {
    pub fn push(&mut self, byte: u8, origin: Origin) {
        self.bytes.push(byte);
        self.origins.push(origin);
    }

    pub fn text(&self) -> Text<'_> {
        Text { bytes: &self.bytes, origins: Origins::Unquoted(&self.origins) }
    }
}

impl<'a> Text<'a> {
    pub fn new(line: &'a [u8]) -> Self {
        Self { bytes: line, origins: Origins::Verbatim(0) }
    }

    pub fn origin(self, at: usize) -> Origin {
        match self.origins {
            Origins::Verbatim(start) => Origin { span: start + at..start + at + 1, expands: false },
            Origins::Unquoted(origins) => origins[at].clone(),
        }
    }

    pub fn slice(self, range: Range<usize>) -> Self {
        let origins = match self.origins {
            Origins::Verbatim(start) => Origins::Verbatim(start + range.start),
            Origins::Unquoted(origins) => Origins::Unquoted(&origins[range.clone()]),
        };
        Self { bytes: &self.bytes[range], origins }
    }

    pub fn skip(self, count: usize) -> Self {
        self.slice(count..self.bytes.len())
    }

    pub fn trim(self) -> Self {
        let rest = self.skip(self.run_end(0, is_blank));
        rest.slice(0..rest.bytes.iter().rposition(|&byte| !is_blank(byte)).map_or(0, |at| at + 1))
    }

    /// What follows the first `separator`.
    pub fn after(self, separator: u8) -> Option<Self> {
        self.bytes.iter().position(|&byte| byte == separator).map(|at| self.skip(at + 1))
    }

    /// The end of the run of bytes from `start` that pass the test.
    pub fn run_end(self, start: usize, test: impl Fn(u8) -> bool) -> usize {
        start + self.bytes[start..].iter().take_while(|&&byte| test(byte)).count()
    }

    /// The name at the start and what follows it, if `separator` stands between them.
    pub fn split_name(self, separator: u8) -> Option<(Self, Self)> {
        let end = self.run_end(0, is_name_byte);
        (end > 0 && self.bytes.get(end) == Some(&separator))
            .then(|| (self.slice(0..end), self.skip(end + 1)))
    }

    /// Whether the text is only `$NAME` or `${NAME}`, in a place where a shell expands it.
    pub fn is_variable(self) -> bool {
        match self.bytes {
            [b'$', b'{', name @ .., b'}'] | [b'$', name @ ..] => {
                self.origin(0).expands
                    && name.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_')
            }
            _ => false,
        }
    }
}

/// A value in a query, an option list or a connection string ends where the next `name=` begins.
pub(super) fn field_end(value: Text) -> usize {
    let ends = |&at: &usize| {
        b"&;, ".contains(&value.bytes[at]) && value.skip(at + 1).split_name(b'=').is_some()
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

pub(super) fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"-_.".contains(&byte)
}

pub(super) fn is_listed(list: &str, word: &[u8]) -> bool {
    list.split(' ').any(|entry| entry.as_bytes() == word)
}

/// Whitespace, or the zero byte between two arguments.
pub(super) fn is_blank(byte: u8) -> bool {
    byte.is_ascii_whitespace() || byte == 0
}

pub(super) fn basename(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or_default()
}

/// The letters of a word that is a few short flags in one, such as `-lc`.
pub(super) fn short_flags(word: &[u8]) -> &[u8] {
    match word {
        [b'-', letters @ ..]
            if letters.len() <= 6 && letters.iter().all(u8::is_ascii_alphabetic) =>
        {
            letters
        }
        _ => &[],
    }
}

/// A secret may begin with a dash, but `--password --verbose` and `--password -v` have none.
pub(super) fn can_be_value(word: &[u8]) -> bool {
    !matches!(word, [b'-'] | [b'-', _] | [b'-', b'-', b'a'..=b'z' | b'A'..=b'Z', ..])
}
