/* Unit markers for Backtrail. Copy this file into your program; there is nothing to link.
 *
 * A unit is one piece of a program's work, such as one request. If the program marks its units, a
 * trace with `--granularity unit` follows one of them without the others. A marker is a prctl call
 * that the kernel refuses, so it is harmless when nothing is recording.
 *
 * SPDX-License-Identifier: Apache-2.0 */
#ifndef BACKTRAIL_H
#define BACKTRAIL_H

#include <errno.h>
#include <sys/prctl.h>

/* Sends one marker, and leaves errno as it was. Programs call the four functions below instead. */
static inline void backtrail_mark(unsigned long operation, const volatile void *address)
{
    int saved_errno = errno;
    prctl(0x4254524c, operation, (unsigned long)address, 0UL, 0UL);
    errno = saved_errno;
}

/* Starts a unit on this thread, and ends the previous one. Units do not nest. */
static inline void backtrail_enter(void)
{
    backtrail_mark(1, 0);
}

/* Ends this thread's unit. */
static inline void backtrail_leave(void)
{
    backtrail_mark(2, 0);
}

/* Declares that this unit has stored data at `address` for another unit. Call this before the other
 * unit can load the data. */
static inline void backtrail_store(const volatile void *address)
{
    backtrail_mark(3, address);
}

/* Declares that this unit loads the data that was last stored at `address`. */
static inline void backtrail_load(const volatile void *address)
{
    backtrail_mark(4, address);
}

#endif
