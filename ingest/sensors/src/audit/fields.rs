//! Splits the body of an audit record into its `name=value` fields, and decodes their values.

use memchr::memchr;

use super::numbers::{decode_hex, parse_number};
use super::parse_symbols;

/// Why a line or a JSON object was skipped, as the summary of an import shows it.
pub(crate) type SkipReason = &'static str;

pub(super) const INCOMPLETE_RECORD: SkipReason = "a record that is cut short, or lacks a field";
/// In an ENRICHED log, this byte separates the kernel's fields from those that auditd has added.
const ENRICHED_SEPARATOR: u8 = 0x1d;

/// A field's name and its value.
pub(crate) type Field<'a> = (&'a [u8], Value<'a>);

/// The bytes of a value, by how they are encoded if the value is text.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Value<'a> {
    /// A value that was in quotes or in JSON, and needs no decoding.
    Literal(&'a [u8]),
    /// A value without quotes. The kernel writes such text in hex.
    Unquoted(&'a [u8]),
    /// A value as `ausearch -i` prints it, with control characters escaped in octal.
    Interpreted(&'a [u8]),
}

impl<'a> Value<'a> {
    pub fn bytes(self) -> &'a [u8] {
        let (Self::Literal(bytes) | Self::Unquoted(bytes) | Self::Interpreted(bytes)) = self;
        bytes
    }

    /// Decodes the value as text. The result is empty where the kernel had no text to give.
    pub fn text(self) -> Vec<u8> {
        match self {
            Self::Unquoted(b"(null)" | b"?") | Self::Interpreted(b"(null)") => Vec::new(),
            Self::Literal(text) => text.to_vec(),
            Self::Interpreted(text) => unescape_control_characters(text),
            Self::Unquoted(text) => {
                // A record may be cut between two digits, so an odd length still counts as hex.
                let decoded = decode_hex(text);
                if decoded.len() == text.len() / 2 { decoded } else { text.to_vec() }
            }
        }
    }

    pub fn decimal<T: TryFrom<i128>>(self) -> Option<T> {
        let value = match self.bytes() {
            [b'-', digits @ ..] => -i128::from(parse_number::<10>(digits)?),
            digits => parse_number::<10>(digits)?.into(),
        };
        value.try_into().ok()
    }

    pub fn hex(self) -> Option<u64> {
        parse_number::<16>(self.bytes().strip_prefix(b"0x").unwrap_or(self.bytes()))
    }

    pub fn octal(self) -> Option<u64> {
        parse_number::<8>(self.bytes().strip_prefix(b"0o").unwrap_or(self.bytes()))
    }

    /// Decodes an argument of a system call, which is in hex or made of the names of constants.
    pub fn argument(self) -> u64 {
        self.hex().unwrap_or_else(|| parse_symbols(self.bytes()))
    }
}

/// Replaces each escape such as `\012` with its control character.
fn unescape_control_characters(mut text: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(text.len());
    while let Some((&byte, remainder)) = text.split_first() {
        if byte == b'\\'
            && let Some(code @ ..0x20) = remainder.get(..3).and_then(parse_number::<8>)
        {
            bytes.push(code as u8);
            text = &remainder[3..];
        } else {
            bytes.push(byte);
            text = remainder;
        }
    }
    bytes
}

/// Where a field of an `EXECVE` record belongs in the command line.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ArgumentPosition {
    /// The index in `argv`.
    pub index: u32,
    /// This is 0 for `a1` and `a1_len`, 1 for `a1[0]`, 2 for `a1[1]`, and so on.
    pub part: u32,
}

impl ArgumentPosition {
    /// Parses a field's name. Returns `None` if the field is not an argument.
    pub fn parse(name: &[u8]) -> Option<Self> {
        let name = name.strip_prefix(b"a")?;
        let digit_count = name.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let (index, suffix) = name.split_at(digit_count);
        let part = match suffix {
            b"" | b"_len" => 0,
            [b'[', part @ .., b']'] => parse_number::<10>(part)?.checked_add(1)?,
            _ => return None,
        };
        let index = parse_number::<10>(index)?;
        Some(Self { index: index.try_into().ok()?, part: part.try_into().ok()? })
    }
}

/// Iterates over the fields of a raw record. It skips words that are not fields, and also the quote
/// that opens `msg='...'`, so that the fields inside the message follow an empty `msg`.
pub(crate) struct Fields<'a> {
    unread: &'a [u8],
}

impl<'a> Fields<'a> {
    pub fn new(body: &'a [u8]) -> Self {
        Self { unread: body }
    }
}

impl<'a> Iterator for Fields<'a> {
    type Item = Field<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Field<'a>> {
        let text = self.unread;
        let mut name_start = 0;
        let mut name_end = 0;
        loop {
            match *text.get(name_end)? {
                b'=' => break,
                b' ' | b'(' | ENRICHED_SEPARATOR => name_start = name_end + 1,
                _ => {}
            }
            name_end += 1;
        }
        let name = &text[name_start..name_end];
        let text = &text[name_end + 1..];
        let (value, consumed) = match text {
            [b'"', quoted @ ..] => {
                // A value without its closing quote is cut short, and is dropped.
                let len = memchr(b'"', quoted)?;
                (Value::Literal(&quoted[..len]), len + 2)
            }
            [b'\'', ..] => (Value::Unquoted(b""), 1),
            _ => {
                let len = text.iter().position(|&byte| byte <= b' ').unwrap_or(text.len());
                (Value::Unquoted(&text[..len]), len)
            }
        };
        self.unread = &text[consumed..];
        Some((name, value))
    }
}
