/* Records that say what a key stands for. Each is written once in a window, so that a later part
 * of a log can be read without what came before. */
#pragma once

#include "object.h"
#include "path.h"

#define MAX_UNIX_NAME 108

/* The depth of the agent's pid namespace. Pids are as the agent sees them. */
u32 agent_pid_level;

/* The users seen, for the agent to look up their names. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1024);
    __type(key, u32);
    __type(value, u8);
} users SEC(".maps");

static __always_inline void put_endpoint(struct lane *lane, const struct endpoint *end)
{
    put_word(lane, end->high);
    put_word(lane, end->low);
    put_int(lane, end->port);
}

SUBPROGRAM int put_tcp(struct lane *lane, kptr sock)
{
    struct endpoint local, remote;
    if (!lane)
        return 0;
    tcp_endpoints(sock, &local, &remote);
    put_endpoint(lane, &local);
    put_endpoint(lane, &remote);
    return 0;
}

/* The name that either end is bound to. It follows `len`, after the two bytes of its family. */
SUBPROGRAM int put_unix(struct lane *lane, kptr sock)
{
    if (!lane)
        return 0;
    kptr address = PEEK(unix_sock, PEEK(unix_sock, sock, peer), addr);
    if (!address)
        address = PEEK(unix_sock, sock, addr);
    u64 len = PEEK(unix_address, address, len) - 2;
    barrier_var(len);
    if (len > MAX_UNIX_NAME)
        len = 0;
    put_int(lane, len);
    bpf_probe_read_kernel(cursor(lane), len, (void *)FIELD_AT(unix_address, address, len) + 6);
    lane->head.len += len;
    return 0;
}

/* Kept with the time at which this socket was connected or accepted. */
static __always_inline struct fact opened_fact(u64 key, kptr file)
{
    return fact_on(TOPIC_OPENED, PEEK(inode, PEEK(file, file, f_inode), i_ino), key, 0, 0);
}

/* A closed TCP socket can still be read, when a new connection has taken its ports. So say how old
 * it is, or that it may be of any age. */
static __always_inline void put_linger(struct lane *lane, u64 key, kptr file, u64 time_ns)
{
    if (kind_of(key) != KIND_TCP || PEEK(sock_common, sock_of(file), skc_state) != TCP_CLOSE)
        return;
    u64 opened_ns = value_with(opened_fact(key, file));
    put_head(lane, TAG_LINGER, time_ns);
    put_word(lane, key);
    put_int(lane, opened_ns <= time_ns ? time_ns - opened_ns : time_ns);
}

/* That this window has named the object as it is called now. */
static __always_inline struct fact named_fact(u64 key, kptr file)
{
    struct state *state = state_of(key);
    u64 name = state ? LOAD(state->life) : 0;
    if (!is_connection(key)) {
        kptr dentry = PEEK(file, file, f_path.dentry);
        name = mix(mix(name, PEEK(file, file, f_path.mnt)), PEEK(dentry, dentry, d_parent));
        name = mix(name, PEEK(dentry, dentry, d_name.hash_len));
    }
    return fact_on(TOPIC_NAMED, 0, key, current_window(), name);
}

SUBPROGRAM int describe(struct lane *lane, u64 key, kptr file, u64 time_ns)
{
    if (!lane)
        return 0;
    put_linger(lane, key, file, time_ns);
    struct fact named = named_fact(key, file);
    if (is_known(named))
        return 0;
    enum kind kind = kind_of(key);
    put_head(lane, kind == KIND_TCP ? TAG_TCP : kind == KIND_UNIX ? TAG_UNIX : TAG_FILE, time_ns);
    put_word(lane, key);
    if (kind == KIND_TCP) {
        put_tcp(lane, sock_of(file));
    } else if (kind == KIND_UNIX) {
        put_unix(lane, sock_of(file));
    } else {
        put_int(lane, PEEK(inode, PEEK(file, file, f_inode), i_ino));
        put_path(lane, FIELD_AT(file, file, f_path));
    }
    publish(named);
    return 0;
}

/* Writes a process's pid and user. */
SUBPROGRAM int put_owner(struct lane *lane, kptr leader, kptr cred)
{
    if (!lane)
        return 0;
    kptr numbers = FIELD_AT(pid, PEEK(task_struct, leader, thread_pid), numbers);
    u32 uid = PEEK(cred, cred, euid.val);
    u8 nothing = 0;
    put_int(lane, PEEK(upid, numbers + agent_pid_level * bpf_core_type_size(struct upid), nr));
    put_int(lane, uid);
    if (!bpf_map_lookup_elem(&users, &uid))
        bpf_map_update_elem(&users, &uid, &nothing, BPF_NOEXIST);
    return 0;
}

SUBPROGRAM int put_arguments(struct lane *lane, kptr mm, u64 limit)
{
    if (!lane)
        return 0;
    u64 start = PEEK(mm_struct, mm, arg_start), whole = PEEK(mm_struct, mm, arg_end) - start;
    u64 len = whole < limit ? whole : limit;
    barrier_var(len);
    if (len > MAX_ARGS)
        len = MAX_ARGS;
    u32 before = lane->head.len;
    put_int(lane, len);
    /* An image is written first in its event, while more than half of the lane is free. */
    u8 *into = &lane->data[LOAD(lane->head.len) & (LANE_BYTES - MAX_ARGS - 1)];
    if (bpf_probe_read_user(into, len, (void *)start)) {
        lane->head.len = before;
        put_int(lane, len = 0);
    }
    lane->head.len += len;
    put_byte(lane, len != whole);
    return 0;
}

/* Describes the calling process. */
SUBPROGRAM int put_image(struct lane *lane, u64 time_ns, u64 max_args)
{
    kptr task = bpf_get_current_task(), mm = PEEK(task_struct, task, mm);
    struct object exe = {};
    if (!lane || !mm)
        return 0;
    if (identify(&exe, PEEK(mm_struct, mm, exe_file), 0))
        describe(lane, exe.key, exe.file, time_ns);
    put_head(lane, TAG_IMAGE, time_ns);
    put_owner(lane, PEEK(task_struct, task, group_leader), PEEK(task_struct, task, cred));
    put_word(lane, exe.key);
    put_path(lane, FIELD_AT(fs_struct, PEEK(task_struct, task, fs), pwd));
    return put_arguments(lane, mm, max_args);
}
