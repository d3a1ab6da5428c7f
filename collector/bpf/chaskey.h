/* Chaskey-12 (Mouha, 2015), the MAC and pseudorandom function of the seal. */
#pragma once

#include "compat.h"

#define CHASKEY_ROUNDS 12
#define BLOCK_BYTES 16

/* A 128-bit value: a key, a tag, or one block of a message. */
struct block {
    u64 low;
    u64 high;
};

static __always_inline u32 rotate(u32 word, int bits)
{
    return word << bits | word >> (32 - bits);
}

/* Applies Chaskey's permutation in place. */
SUBPROGRAM int permute(struct block *block)
{
    if (!block)
        return 0;
    u32 a = block->low;
    u32 b = block->low >> 32;
    u32 c = block->high;
    u32 d = block->high >> 32;
#pragma unroll
    for (int round = 0; round < CHASKEY_ROUNDS; round++) {
        a += b;
        c += d;
        b = rotate(b, 5) ^ a;
        d = rotate(d, 8) ^ c;
        a = rotate(a, 16) + d;
        c += b;
        d = rotate(d, 13) ^ a;
        b = rotate(b, 7) ^ c;
        c = rotate(c, 16);
    }
    *block = (struct block){(u64)b << 32 | a, (u64)d << 32 | c};
    return 0;
}

static __always_inline void xor_block(struct block *to, struct block other)
{
    to->low ^= other.low;
    to->high ^= other.high;
}

/* Multiplies by two in GF(2^128), which is how subkeys are derived. 0x87 is the field's polynomial
 * without its top bit, and is added if the shift overflows. */
static __always_inline struct block times_two(struct block key)
{
    return (struct block){key.low << 1 ^ ((s64)key.high >> 63 & 0x87),
                          key.high << 1 | key.low >> 63};
}

static __always_inline void xor_subkey(struct block *to, const struct block *key, bool is_padded)
{
    struct block subkey = times_two(*key);
    xor_block(to, is_padded ? times_two(subkey) : subkey);
}

/* Turns `scratch`, into which a message's last block has been XORed, into the message's tag. */
static __always_inline void finalize_mac(struct block *scratch, const struct block *key,
                                         bool is_padded)
{
    xor_subkey(scratch, key, is_padded);
    permute(scratch);
    xor_subkey(scratch, key, is_padded);
}
