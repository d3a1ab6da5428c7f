/* A process's context: its credentials, login, namespaces and cgroup. It is recorded with the
 * process's first event in each window, and whenever it has changed. A child inherits it. */
#pragma once

#include "path.h"

#define MAX_CGROUP_PATH 1024
#define MAX_CGROUP_DEPTH 64
#define NO_LOGIN 0xffffffff

/* The users seen, for the agent to look up their names. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 1024);
    __type(key, u32);
    __type(value, u8);
} users SEC(".maps");

static __always_inline void put_user(struct lane *lane, u32 uid)
{
    u8 nothing = 0;
    put_int(lane, uid);
    if (uid != NO_LOGIN && !bpf_map_lookup_elem(&users, &uid))
        bpf_map_update_elem(&users, &uid, &nothing, BPF_NOEXIST);
}

static __always_inline u32 login_session(kptr task)
{
    return EXISTS(task_struct, sessionid) ? PEEK(task_struct, task, sessionid) : NO_LOGIN;
}

static __always_inline u32 login_user(kptr task)
{
    return EXISTS(task_struct, loginuid) ? PEEK(task_struct, task, loginuid.val) : NO_LOGIN;
}

static __always_inline u64 capabilities(kptr cred)
{
    return peek_u64(FIELD_AT(cred, cred, cap_effective));
}

static __always_inline kptr cgroup_of(kptr task)
{
    return PEEK(css_set, PEEK(task_struct, task, cgroups), dfl_cgrp);
}

static __always_inline u64 cgroup_id(kptr cgroup)
{
    return PEEK(kernfs_node, PEEK(cgroup, cgroup, kn), id);
}

static __always_inline kptr parent_cgroup(kptr cgroup)
{
    return PEEK(cgroup_subsys_state, PEEK(cgroup, cgroup, self.parent), cgroup);
}

/* Its cgroup in the pids controller, if that is in a hierarchy of version 1; else 0. */
static __always_inline kptr legacy_cgroup_of(kptr task)
{
    if (!bpf_core_enum_value_exists(enum cgroup_subsys_id, pids_cgrp_id))
        return 0;
    kptr states = FIELD_AT(css_set, PEEK(task_struct, task, cgroups), subsys);
    u64 index = bpf_core_enum_value(enum cgroup_subsys_id, pids_cgrp_id);
    kptr cgroup = PEEK(cgroup_subsys_state, peek_u64(states + index * sizeof(kptr)), cgroup);
    return PEEK(cgroup, cgroup, root) == PEEK(cgroup, cgroup_of(task), root) ? 0 : cgroup;
}

SUBPROGRAM u64 context_print(kptr task)
{
    kptr cred = PEEK(task_struct, task, cred), spaces = PEEK(task_struct, task, nsproxy);
    u64 print = mix(current_window(), PEEK(cred, cred, uid.val) << 32 | PEEK(cred, cred, euid.val));
    print = mix(print, PEEK(cred, cred, egid.val) << 32 | login_session(task));
    print = mix(mix(print, capabilities(cred)), PEEK(cred, cred, user_ns));
    print = mix(mix(print, PEEK(nsproxy, spaces, mnt_ns)), PEEK(nsproxy, spaces, net_ns));
    print = mix(mix(print, PEEK(nsproxy, spaces, ipc_ns)), PEEK(nsproxy, spaces, uts_ns));
    print = mix(print, PEEK(nsproxy, spaces, pid_ns_for_children));
    return mix(print, PEEK(task_struct, task, cgroups));
}

/* Writes one name, and returns the next cgroup or 0. */
SUBPROGRAM kptr cgroup_step(struct lane *lane, kptr cgroup)
{
    kptr parent = parent_cgroup(cgroup);
    if (!lane || !parent)
        return 0;
    kptr name = PEEK(kernfs_node, PEEK(cgroup, cgroup, kn), name);
    long copied = bpf_probe_read_kernel_str(cursor(lane), MAX_NAME, (void *)name);
    if (copied < 2 || copied > lane->walk.room) {
        lane->walk.flags = PATH_CUT;
        return 0;
    }
    lane->head.len += copied;
    lane->walk.room -= copied;
    return parent;
}

static __always_inline void put_cgroup(struct lane *lane, kptr cgroup)
{
    lane->walk.room = MAX_CGROUP_PATH;
    lane->walk.flags = 0;
    for (int depth = 0; depth < MAX_CGROUP_DEPTH && cgroup; depth++)
        cgroup = cgroup_step(lane, cgroup);
    put_byte(lane, 0);
    put_byte(lane, parent_cgroup(cgroup) ? PATH_CUT : lane->walk.flags);
}

SUBPROGRAM int put_context(struct lane *lane, kptr task, u64 time_ns)
{
    kptr cred = PEEK(task_struct, task, cred), spaces = PEEK(task_struct, task, nsproxy);
    if (!lane || !spaces)
        return 0;
    put_head(lane, TAG_CONTEXT, time_ns);
    put_user(lane, PEEK(cred, cred, euid.val));
    put_int(lane, PEEK(cred, cred, uid.val));
    put_int(lane, PEEK(cred, cred, egid.val));
    put_int(lane, capabilities(cred));
    put_user(lane, login_user(task));
    put_int(lane, login_session(task));
    put_int(lane, PEEK(mnt_namespace, PEEK(nsproxy, spaces, mnt_ns), ns.inum));
    put_int(lane, PEEK(net, PEEK(nsproxy, spaces, net_ns), ns.inum));
    put_int(lane, PEEK(pid_namespace, PEEK(nsproxy, spaces, pid_ns_for_children), ns.inum));
    put_int(lane, PEEK(user_namespace, PEEK(cred, cred, user_ns), ns.inum));
    put_int(lane, PEEK(ipc_namespace, PEEK(nsproxy, spaces, ipc_ns), ns.inum));
    put_int(lane, PEEK(uts_namespace, PEEK(nsproxy, spaces, uts_ns), ns.inum));
    put_cgroup(lane, cgroup_of(task));
    put_cgroup(lane, legacy_cgroup_of(task));
    return 0;
}
