//! Chaskey-12 (Mouha, 2015), the seal's message authentication code. It is light enough for the BPF
//! programs to run on every event. Keys, blocks and tags are little-endian.

const ROUNDS: usize = 12;
const BLOCK_BYTES: usize = 16;

/// Applies Chaskey's permutation. Each line of a round does the same step for both halves.
fn permute(block: u128) -> u128 {
    let [mut a, mut b, mut c, mut d] = [0, 32, 64, 96].map(|shift| (block >> shift) as u32);
    for _ in 0..ROUNDS {
        (a, c) = (a.wrapping_add(b), c.wrapping_add(d));
        (b, d) = (b.rotate_left(5) ^ a, d.rotate_left(8) ^ c);
        (a, c) = (a.rotate_left(16).wrapping_add(d), c.wrapping_add(b));
        (d, b) = (d.rotate_left(13) ^ a, b.rotate_left(7) ^ c);
        c = c.rotate_left(16);
    }
    [d, c, b, a].into_iter().fold(0, |block, word| block << 32 | u128::from(word))
}

/// Multiplies by two in GF(2^128), which is how subkeys are derived. 0x87 is the field's
/// polynomial without its top bit, and is added if the shift overflows.
fn doubled(key: u128) -> u128 {
    (key << 1) ^ ((key.cast_signed() >> 127).cast_unsigned() & 0x87)
}

/// Returns the 128-bit tag of `message`.
pub fn mac(key: u128, message: &[u8]) -> u128 {
    // The last block is treated differently even if it is full.
    let (body, tail) =
        message.split_at(message.len().saturating_sub(1) / BLOCK_BYTES * BLOCK_BYTES);
    let (blocks, _) = body.as_chunks();
    let state =
        blocks.iter().fold(key, |state, &block| permute(state ^ u128::from_le_bytes(block)));

    let mut last_block = [0; BLOCK_BYTES];
    last_block[..tail.len()].copy_from_slice(tail);
    let mut subkey = doubled(key);
    if let Some(padding) = last_block.get_mut(tail.len()) {
        *padding = 1;
        subkey = doubled(subkey);
    }
    permute(state ^ u128::from_le_bytes(last_block) ^ subkey) ^ subkey
}
