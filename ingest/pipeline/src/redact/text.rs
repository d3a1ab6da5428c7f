//! Text that keeps track of its position in the command line, even after shell quotes are removed,
//! so that a secret which is found in nested text can be hidden in the original. The file also has
//! the small predicates on words that the scanners share.

use std::ops::Range;

/// Where one byte of a [`Text`] came from.
#[derive(Clone)]
pub(super) struct Origin {
    /// The byte's range in the command line, including the backslashes that escaped it.
    pub span: Range<usize>,
    /// Whether a shell would expand a `$` at this position.
    pub expands: bool,
}

#[derive(Clone, Copy)]
enum Origins<'a> {
    /// The text is the command line itself, from this offset on.
    Verbatim(usize),
    /// Quotes were removed from the text, so each byte has its own origin.
    Unquoted(&'a [Origin]),
}

/// A borrowed piece of the command line, or of a [`Word`].
#[derive(Clone, Copy)]
pub(super) struct Text<'a> {
    pub bytes: &'a [u8],
    origins: Origins<'a>,
}

/// A word of a shell script, with its quotes removed.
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
    /// Returns the text of a whole command line.
    pub fn new(line: &'a [u8]) -> Self {
        Self { bytes: line, origins: Origins::Verbatim(0) }
    }

    pub fn origin(self, offset: usize) -> Origin {
        match self.origins {
            Origins::Verbatim(start) => {
                Origin { span: start + offset..start + offset + 1, expands: false }
            }
            Origins::Unquoted(origins) => origins[offset].clone(),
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
        let trimmed = self.skip(self.run_end(0, is_blank));
        trimmed.slice(
            0..trimmed
                .bytes
                .iter()
                .rposition(|&byte| !is_blank(byte))
                .map_or(0, |offset| offset + 1),
        )
    }

    /// Returns the text after the first `separator`, if there is one.
    pub fn after(self, separator: u8) -> Option<Self> {
        self.bytes.iter().position(|&byte| byte == separator).map(|offset| self.skip(offset + 1))
    }

    /// Returns the end of the run of bytes from `start` that pass `test`.
    pub fn run_end(self, start: usize, test: impl Fn(u8) -> bool) -> usize {
        start + self.bytes[start..].iter().take_while(|&&byte| test(byte)).count()
    }

    /// Splits the text into a leading name and what follows it, if `separator` stands between them.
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

/// Returns the end of a value in a query, an option list or a connection string, which is where the
/// next `name=` begins.
pub(super) fn field_end(value: Text) -> usize {
    let ends = |&offset: &usize| {
        b"&;, ".contains(&value.bytes[offset]) && value.skip(offset + 1).split_name(b'=').is_some()
    };
    (0..value.bytes.len()).find(ends).unwrap_or(value.bytes.len())
}

/// Returns the offset of the quote that closes the string at the start of `text`, or the end of the
/// text if it was truncated.
pub(super) fn closing_quote(text: &[u8]) -> usize {
    let mut offset = 1;
    while offset < text.len() && text[offset] != text[0] {
        offset += 1 + usize::from(text[offset] == b'\\');
    }
    offset.min(text.len())
}

/// Whether a byte can be part of the name of a flag, a variable or a field.
pub(super) fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"-_.".contains(&byte)
}

/// Whether `word` is one of the space-separated words of `list`.
pub(super) fn is_listed(list: &str, word: &[u8]) -> bool {
    list.split(' ').any(|entry| entry.as_bytes() == word)
}

/// Whether a byte is whitespace, or the zero byte between two arguments.
pub(super) fn is_blank(byte: u8) -> bool {
    byte.is_ascii_whitespace() || byte == 0
}

pub(super) fn basename(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or_default()
}

/// Returns the letters of a cluster of short flags, such as `-lc`, or nothing for any other word.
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

/// Whether a word can be the value of the flag before it. A secret may begin with a dash, but in
/// `--password --verbose` and `--password -v` the second word is another flag.
pub(super) fn can_be_value(word: &[u8]) -> bool {
    !matches!(word, [b'-'] | [b'-', _] | [b'-', b'-', b'a'..=b'z' | b'A'..=b'Z', ..])
}
