/* Switches that each take one rule of docs/reduction.md out, so that a test can show that the rule
 * is what saves its flow. They are constants, and the verifier removes the unused branches. */
#pragma once

#include "kernel.h"

enum rule {
    RULE_WINDOW = 0,
    RULE_LASTING_VERSIONS = 1,
    RULE_RAISE_AT_ENTRY = 2,
    RULE_CACHE_ON_SUCCESS = 3,
    RULE_VERSION_AT_ENTRY = 4,
    RULE_CACHE_IF_RECORDED = 5,
    RULE_CLOCK_BEFORE_RAISE = 6,
    RULE_MAPPED_FILES = 7,
    RULE_WRITABLE_MAPPINGS = 8,
    RULE_COPIES_IN_FLIGHT = 9,
    RULE_UNOBSERVED_PEERS = 10,
    RULE_UNITS_RAISE_PROCESS = 11,
    RULE_PROCESS_RAISES_UNITS = 12,
    RULE_HELD_FLOWS_RAISE = 13,
    RULE_LAST_REFERENCE = 14,
    RULE_BUSY_FLOWS_RAISE = 15,
    RULE_CARRIED_INPUTS = 16,
    RULE_KIN = 17,
    /* No rule: without it a write pauses between its clock and its raise, to widen that race. */
    RULE_NO_STALL = 18,
};

const volatile u32 broken_rules;

#define KEEPS(rule) (!(broken_rules & 1U << RULE_##rule))

/* Takes some tens of microseconds. */
__noinline int stall_briefly(void)
{
    for (int turn = 0; turn < 1000; turn++)
        bpf_ktime_get_ns();
    return 0;
}

static __always_inline void stall_for_tests(void)
{
    for (int turn = 0; !KEEPS(NO_STALL) && turn < 200; turn++)
        stall_briefly();
}
