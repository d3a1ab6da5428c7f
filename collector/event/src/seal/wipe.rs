//! Erases the copies of secrets that the compiler leaves on the stack.

use zeroize::Zeroize;

/// This is more stack than generating or encrypting a root uses.
const STACK_BYTES: usize = 128 << 10;

/// Zeroes the stack below the caller's frame. The function that handled the secrets must not have
/// been inlined into the caller.
#[inline(never)]
pub(super) fn wipe_stack() {
    let mut stack = [0u64; STACK_BYTES / 8];
    stack.zeroize();
    std::hint::black_box(&stack);
}
