/* Records that say what a key stands for. Each is written once in a window, so that a later part
 * of a log can be read without what came before. */
#pragma once

#include "object.h"
#include "path.h"

#define MAX_UNIX_NAME 108

static __always_inline void put_endpoint(struct lane *lane, const struct endpoint *end)
{
    put_word(lane, end->high);
    put_word(lane, end->low);
    put_int_inline(lane, end->port);
}

SUBPROGRAM int put_tcp(struct lane *lane, kptr sock)
{
    struct endpoint local, remote;
    if (!lane)
        return 0;
    inet_endpoints(sock, &local, &remote);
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
    if (is_file(key)) {
        kptr dentry = PEEK(file, file, f_path.dentry);
        name = mix(mix(name, PEEK(file, file, f_path.mnt)), PEEK(dentry, dentry, d_parent));
        name = mix(name, PEEK(dentry, dentry, d_name.hash_len));
    }
    return fact_on(TOPIC_NAMED, 0, key, current_window(), name);
}

/* Says which file an overlay's was copied from, if it was. The copy itself cannot be seen. */
SUBPROGRAM int put_copy_up(struct lane *lane, u64 key, kptr inode, u64 time_ns)
{
    if (!lane || filesystem_magic(inode) != OVERLAYFS_SUPER_MAGIC || type_of(inode) != S_IFREG)
        return 0;
    kptr lower = upper_inode(inode) ? real_inode(lower_inode(inode)) : 0;
    if (!lower)
        return 0;
    put_head(lane, TAG_COPY_UP, time_ns);
    put_word(lane, key);
    put_word(lane, file_key(lower));
    put_int(lane, PEEK(inode, lower, i_ino));
    return 0;
}

/* An IPC object's id, or a socket's family and protocol. */
static __always_inline u64 channel_number(enum kind kind, kptr file)
{
    if (kind == KIND_SOCKET)
        return PEEK(sock_common, sock_of(file), skc_family) << 16 |
               PEEK(sock, sock_of(file), sk_protocol);
    return kind == KIND_EVENTFD || kind == KIND_MEMORY ? 0 : file - 1;
}

/* Does nothing without a file, or for an indirect object, which has been described by now. */
SUBPROGRAM int describe(struct lane *lane, u64 key, kptr file, u64 time_ns)
{
    if (!lane || !key || !file || is_indirect(key))
        return 0;
    put_linger(lane, key, file, time_ns);
    struct fact named = named_fact(key, file);
    if (is_known(named))
        return 0;
    publish(named);
    enum kind kind = kind_of(key);
    bool is_unix = kind == KIND_UNIX || kind == KIND_DATAGRAMS;
    enum tag tag = is_file(key) ? TAG_FILE : is_unix ? TAG_UNIX : TAG_CHANNEL;
    put_head(lane, kind == KIND_TCP ? TAG_TCP : tag, time_ns);
    put_word(lane, key);
    if (kind == KIND_TCP) {
        put_tcp(lane, sock_of(file));
    } else if (is_unix) {
        put_unix(lane, kind == KIND_UNIX ? sock_of(file) : file);
    } else if (tag == TAG_CHANNEL) {
        put_int(lane, channel_number(kind, file));
    } else {
        put_int(lane, PEEK(inode, PEEK(file, file, f_inode), i_ino));
        put_path(lane, opened_path(file));
        put_copy_up(lane, key, PEEK(file, file, f_inode), time_ns);
    }
    return 0;
}
