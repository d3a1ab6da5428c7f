//! Variable-length integers (LEB128), and zigzag coding of the difference between two numbers.

/// Appends a number, seven bits to a byte.
pub fn put(bytes: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
}

/// Takes a number off the front of `bytes`. Returns `None` if it is cut short or too long.
pub fn take(bytes: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for shift in (0..u64::BITS).step_by(7) {
        let byte = *bytes.split_off_first()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

/// Encodes `to - from` as a number that is small if the two are close, whichever is larger.
pub fn zigzag_delta(from: u64, to: u64) -> u64 {
    let delta = to.wrapping_sub(from) as i64;
    // This maps 0, -1, 1, -2, ... to 0, 1, 2, 3, ...
    (delta << 1 ^ delta >> 63) as u64
}

/// Returns the `to` for which `zigzag_delta(from, to)` is `delta`.
pub fn apply_zigzag_delta(from: u64, delta: u64) -> u64 {
    from.wrapping_add(delta >> 1 ^ (delta & 1).wrapping_neg())
}
