//! Chaskey-12 (Mouha, 2015). Keys, blocks and tags are little-endian.

const ROUNDS: usize = 12;
const BLOCK_BYTES: usize = 16;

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

fn doubled(key: u128) -> u128 {
    (key << 1) ^ ((key.cast_signed() >> 127).cast_unsigned() & 0x87)
}

pub fn mac(key: u128, message: &[u8]) -> u128 {
    let (whole, rest) =
        message.split_at(message.len().saturating_sub(1) / BLOCK_BYTES * BLOCK_BYTES);
    let blocks = whole.as_chunks().0.iter().map(|&block| u128::from_le_bytes(block));
    let state = blocks.fold(key, |state, block| permute(state ^ block));
    let (mut last, mut subkey) = ([0; BLOCK_BYTES], doubled(key));
    last[..rest.len()].copy_from_slice(rest);
    if let Some(padding) = last.get_mut(rest.len()) {
        (*padding, subkey) = (1, doubled(subkey));
    }
    permute(state ^ u128::from_le_bytes(last) ^ subkey) ^ subkey
}
