/* Chaskey-12 (Mouha, 2015), the MAC and pseudorandom function of the seal. */
#pragma once

#include "compat.h"

#define CHASKEY_ROUNDS 12
#define BLOCK_BYTES 16

struct block {
    u64 low, high;
};

static __always_inline u32 rotate(u32 word, int bits)
{
    return word << bits | word >> (32 - bits);
}

SUBPROGRAM int permute(struct block *block)
{
    if (!block)
        return 0;
    u32 a = block->low, b = block->low >> 32, c = block->high, d = block->high >> 32;
#pragma unroll
    for (int round = 0; round < CHASKEY_ROUNDS; round++) {
        a += b, c += d;
        b = rotate(b, 5) ^ a, d = rotate(d, 8) ^ c;
        a = rotate(a, 16) + d, c += b;
        d = rotate(d, 13) ^ a, b = rotate(b, 7) ^ c;
        c = rotate(c, 16);
    }
    *block = (struct block){(u64)b << 32 | a, (u64)d << 32 | c};
    return 0;
}

static __always_inline void add_block(struct block *to, struct block other)
{
    to->low ^= other.low, to->high ^= other.high;
}

static __always_inline struct block doubled(struct block key)
{
    return (struct block){key.low << 1 ^ ((s64)key.high >> 63 & 0x87),
                          key.high << 1 | key.low >> 63};
}

static __always_inline void add_subkey(struct block *to, const struct block *key, bool is_padded)
{
    struct block subkey = doubled(*key);
    add_block(to, is_padded ? doubled(subkey) : subkey);
}

/* Turns `work`, which has taken in a message's last block, into its tag. */
static __always_inline void conclude_mac(struct block *work, const struct block *key,
                                         bool is_padded)
{
    add_subkey(work, key, is_padded);
    permute(work);
    add_subkey(work, key, is_padded);
}
