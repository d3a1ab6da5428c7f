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

/* Names an object, unless this window has named it so already. */
SUBPROGRAM int describe(struct lane *lane, u64 key, kptr file, u64 time_ns)
{
    struct state *state = state_of(key);
    if (!lane || !state)
        return 0;
    u64 name = LOAD(state->life);
    if (!is_connection(key)) {
        kptr dentry = PEEK(file, file, f_path.dentry);
        name = mix(mix(name, PEEK(file, file, f_path.mnt)), PEEK(dentry, dentry, d_parent));
        name = mix(name, PEEK(dentry, dentry, d_name.hash_len));
    }
    struct fact named = fact_on(TOPIC_NAMED, 0, key, current_window(), name);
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

SUBPROGRAM int introduce(struct lane *lane, struct process *process, u64 time_ns, u64 max_args)
{
    if (!lane || !process)
        return 0;
    if (lane->producer != process->key) {
        lane->producer = process->key;
        put_head(lane, TAG_PRODUCER, time_ns);
        put_word(lane, process->key);
    }
    u64 window = current_window();
    if (process->described_in_window != window) {
        process->described_in_window = window;
        put_image(lane, time_ns, max_args);
    }
    return 0;
}

static __always_inline struct lane *begin_with_args(struct process *process, u64 time_ns,
                                                    u64 max_args)
{
    u32 index = claim_lane(time_ns);
    struct lane *lane = bpf_map_lookup_elem(&lanes, &index);
    if (lane)
        introduce(lane, process, time_ns, max_args);
    return lane;
}

/* Opens an event of the calling process; `finish` closes it. Null if the event is lost. Only an
 * exec leaves room for all the arguments, and it is their original. */
static __always_inline struct lane *begin(struct process *process, u64 time_ns)
{
    return begin_with_args(process, time_ns, MAX_PATH);
}

/* Opens an event whose record starts with an object's key. */
static __always_inline struct lane *begin_on(struct process *process, enum tag tag,
                                             const struct object *object, u64 time_ns)
{
    struct lane *lane = begin(process, time_ns);
    if (lane) {
        describe(lane, object->key, object->file, time_ns);
        put_head(lane, tag, time_ns);
        put_word(lane, object->key);
    }
    return lane;
}

/* Records an event that is only a key. False if it is lost. */
SUBPROGRAM int emit(struct process *process, u32 tag, const struct object *object, u64 time_ns)
{
    if (!process || !object)
        return false;
    struct lane *lane = begin_on(process, tag, object, time_ns);
    if (!lane)
        return false;
    finish(lane);
    return true;
}
