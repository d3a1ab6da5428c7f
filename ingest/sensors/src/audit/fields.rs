//! The `name=value` fields of a record.

use memchr::memchr;

use super::symbols;

/// Parts the kernel's fields from those that the daemon has added.
const ENRICHED: u8 = 0x1d;
/// Each byte's worth as a digit.
const DIGITS: [u8; 256] = {
    let (mut table, mut digit) = ([u8::MAX; 256], 0);
    while digit < 16 {
        table[b"0123456789abcdef"[digit] as usize] = digit as u8;
        table[b"0123456789ABCDEF"[digit] as usize] = digit as u8;
        digit += 1;
    }
    table
};

pub(crate) type Field<'a> = (&'a [u8], Value<'a>);

#[derive(Clone, Copy, Debug)]
pub(crate) enum Value<'a> {
    /// It was in quotes, or in JSON.
    Literal(&'a [u8]),
    /// As text, it is in hex.
    Bare(&'a [u8]),
    /// As `ausearch -i` shows it, with control characters in octal.
    Shown(&'a [u8]),
}

#[inline]
pub(super) fn number<const BASE: u8>(digits: &[u8]) -> Option<u64> {
    digits.first()?;
    digits.iter().try_fold(0u64, |sum, &byte| {
        let digit = Some(DIGITS[usize::from(byte)]).filter(|&digit| digit < BASE)?;
        sum.checked_mul(BASE.into())?.checked_add(digit.into())
    })
}

/// Takes `prefix` and the number after it off the start of `text`. One pass over a layout that is known
/// takes half the time of splitting it up first.
#[inline(always)]
pub(super) fn take_number<const BASE: u8>(text: &mut &[u8], prefix: &str) -> Option<u64> {
    let (digits, mut sum, mut len) = (text.strip_prefix(prefix.as_bytes())?, 0u64, 0);
    while let Some(digit) =
        digits.get(len).map(|&byte| DIGITS[usize::from(byte)]).filter(|&d| d < BASE)
    {
        (sum, len) = (sum.wrapping_mul(BASE.into()).wrapping_add(digit.into()), len + 1);
    }
    *text = &digits[len..];
    (1..=if BASE == 16 { 16 } else { 18 }).contains(&len).then_some(sum)
}

/// As far as the text is hex.
pub(super) fn from_hex(text: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(text.len() / 2);
    let pairs = text.chunks_exact(2).map(|pair| [pair[0], pair[1]].map(|c| DIGITS[usize::from(c)]));
    bytes.extend(pairs.map_while(|[high, low]| (high | low < 16).then_some(high << 4 | low)));
    bytes
}

fn unescaped(mut text: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(text.len());
    while let Some((&byte, rest)) = text.split_first() {
        let code = rest.get(..3).filter(|_| byte == b'\\').and_then(number::<8>);
        let control = code.map(|code| code as u8).filter(|_| code < Some(0x20));
        bytes.push(control.unwrap_or(byte));
        text = &rest[if control.is_some() { 3 } else { 0 }..];
    }
    bytes
}

impl<'a> Value<'a> {
    pub fn bytes(self) -> &'a [u8] {
        let (Self::Literal(bytes) | Self::Bare(bytes) | Self::Shown(bytes)) = self;
        bytes
    }

    /// Empty where the kernel had none.
    pub fn text(self) -> Vec<u8> {
        match self {
            Self::Bare(b"(null)" | b"?") | Self::Shown(b"(null)") => Vec::new(),
            Self::Literal(text) => text.to_vec(),
            Self::Shown(text) => unescaped(text),
            // A record may be cut between two digits.
            Self::Bare(text) => match from_hex(text) {
                bytes if bytes.len() == text.len() / 2 => bytes,
                _ => text.to_vec(),
            },
        }
    }

    pub fn decimal<T: TryFrom<i128>>(self) -> Option<T> {
        let value = match self.bytes() {
            [b'-', digits @ ..] => -i128::from(number::<10>(digits)?),
            digits => number::<10>(digits)?.into(),
        };
        value.try_into().ok()
    }

    pub fn hex(self) -> Option<u64> {
        number::<16>(self.bytes().strip_prefix(b"0x").unwrap_or(self.bytes()))
    }

    pub fn octal(self) -> Option<u64> {
        number::<8>(self.bytes().strip_prefix(b"0o").unwrap_or(self.bytes()))
    }

    /// A call's argument: hex, or the names of constants.
    pub fn argument(self) -> u64 {
        self.hex().unwrap_or_else(|| symbols(self.bytes()))
    }
}

/// Words that are no fields are passed over, and so is the quote that opens `msg='...'`.
pub(crate) struct Fields<'a>(pub &'a [u8]);

impl<'a> Iterator for Fields<'a> {
    type Item = Field<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Field<'a>> {
        let (text, mut start, mut at) = (self.0, 0, 0);
        loop {
            match *text.get(at)? {
                b'=' => break,
                b' ' | b'(' | ENRICHED => start = at + 1,
                _ => {}
            }
            at += 1;
        }
        let (name, rest) = (&text[start..at], &text[at + 1..]);
        let (value, used) = match rest {
            [b'"', inner @ ..] => {
                // What is cut short says nothing.
                let len = memchr(b'"', inner)?;
                (Value::Literal(&inner[..len]), len + 2)
            }
            [b'\'', ..] => (Value::Bare(b""), 1),
            _ => {
                let len = rest.iter().position(|&byte| byte <= b' ').unwrap_or(rest.len());
                (Value::Bare(&rest[..len]), len)
            }
        };
        self.0 = &rest[used..];
        Some((name, value))
    }
}
