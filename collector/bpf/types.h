/* The fixed-width integer types. This header includes nothing, so that bindgen can read `wire.h`
 * without the kernel's or libbpf's headers. */
#pragma once

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long s64;
