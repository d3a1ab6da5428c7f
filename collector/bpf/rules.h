/* Switches that each disable one rule of docs/reduction.md, so that a test can show that a flow is
 * lost without that rule. Only the tests' own recorder sets them. They are constant once the
 * programs are loaded, so the verifier removes the unused branches. */
#pragma once

#include "kernel.h"
#include "wire.h"

/* One bit for each `enum rule` that is disabled. */
const volatile u32 disabled_rules;

#define RULE_ENABLED(rule) (!(disabled_rules & 1U << RULE_##rule))

/* Busy-waits for some tens of microseconds. */
__noinline int stall_briefly(void)
{
    for (int iteration = 0; iteration < 1000; iteration++)
        bpf_ktime_get_ns();
    return 0;
}

/* Widens a race for a test, if RULE_NO_STALL is disabled. */
static __always_inline void stall_for_tests(void)
{
    for (int iteration = 0; !RULE_ENABLED(NO_STALL) && iteration < 200; iteration++)
        stall_briefly();
}
