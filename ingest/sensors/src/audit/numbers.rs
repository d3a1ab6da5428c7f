//! Parses the numbers and hex strings of audit records, straight from bytes. Every record passes
//! through here several times.

/// The value of each byte as a hex digit, or `u8::MAX` if it is not one.
const DIGIT_VALUES: [u8; 256] = {
    let mut table = [u8::MAX; 256];
    let mut digit = 0;
    while digit < 16 {
        table[b"0123456789abcdef"[digit] as usize] = digit as u8;
        table[b"0123456789ABCDEF"[digit] as usize] = digit as u8;
        digit += 1;
    }
    table
};

#[inline(always)]
fn digit_value<const BASE: u8>(byte: u8) -> Option<u8> {
    let value = DIGIT_VALUES[usize::from(byte)];
    (value < BASE).then_some(value)
}

/// Returns `None` if `digits` is empty, contains anything else, or overflows.
#[inline]
pub(super) fn parse_number<const BASE: u8>(digits: &[u8]) -> Option<u64> {
    if digits.is_empty() {
        return None;
    }
    digits.iter().try_fold(0u64, |number, &byte| {
        let digit = digit_value::<BASE>(byte)?;
        number.checked_mul(BASE.into())?.checked_add(digit.into())
    })
}

/// Takes `prefix` and the number after it off the start of `text`. One pass over a known layout
/// takes half the time of splitting it into fields first.
#[inline(always)]
pub(super) fn take_number<const BASE: u8>(text: &mut &[u8], prefix: &str) -> Option<u64> {
    // A number with no more digits than this cannot have wrapped.
    let max_len = if BASE == 16 { 16 } else { 18 };
    let digits = text.strip_prefix(prefix.as_bytes())?;
    let mut number = 0u64;
    let mut len = 0;
    while let Some(digit) = digits.get(len).and_then(|&byte| digit_value::<BASE>(byte)) {
        number = number.wrapping_mul(BASE.into()).wrapping_add(digit.into());
        len += 1;
    }
    *text = &digits[len..];
    (1..=max_len).contains(&len).then_some(number)
}

/// Decodes pairs of hex digits, and stops at the first pair that is not hex.
pub(super) fn decode_hex(text: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(text.len() / 2);
    for pair in text.chunks_exact(2) {
        let high = DIGIT_VALUES[usize::from(pair[0])];
        let low = DIGIT_VALUES[usize::from(pair[1])];
        // This is true if either byte is not a digit.
        if high | low >= 16 {
            break;
        }
        bytes.push(high << 4 | low);
    }
    bytes
}
