// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
//
// The least that a recorder on the syscall tracepoints can cost: both hooks, doing nothing.
// The programs read no kernel type and call no helper, so they need no header.

#define SEC(name) __attribute__((section(name), used))

char LICENSE[] SEC("license") = "Dual BSD/GPL";

SEC("tp_btf/sys_enter")
int floor_enter(void *ctx)
{
    return 0;
}

SEC("tp_btf/sys_exit")
int floor_exit(void *ctx)
{
    return 0;
}
