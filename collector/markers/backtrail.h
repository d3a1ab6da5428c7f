/* Unit markers for Backtrail. Copy this file into your program; there is nothing to link.
 *
 * Mark each piece of work, such as one request, and a trace with `--granularity unit` follows it
 * alone. A marker is a prctl that the kernel refuses, so it is harmless when nothing records.
 *
 * SPDX-License-Identifier: Apache-2.0 */
#ifndef BACKTRAIL_H
#define BACKTRAIL_H

#include <errno.h>
#include <sys/prctl.h>

static inline void backtrail_mark(unsigned long operation, const volatile void *address)
{
    int saved = errno;
    prctl(0x4254524c, operation, (unsigned long)address, 0UL, 0UL);
    errno = saved;
}

/* Starts a unit on this thread, and ends the one before. Units do not nest. */
static inline void backtrail_enter(void)
{
    backtrail_mark(1, 0);
}

static inline void backtrail_leave(void)
{
    backtrail_mark(2, 0);
}

/* Says that this unit has left data at `address`. Call it before another can take the data. */
static inline void backtrail_store(const volatile void *address)
{
    backtrail_mark(3, address);
}

/* Says that this unit takes the data that was last stored at `address`. */
static inline void backtrail_load(const volatile void *address)
{
    backtrail_mark(4, address);
}

#endif
