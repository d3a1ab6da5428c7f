/* From a descriptor to the identity of what is behind it. */
#pragma once

#include "thread.h"

static __always_inline kptr file_at(u32 fd)
{
    kptr table = PEEK(files_struct, PEEK(task_struct, bpf_get_current_task(), files), fdt);
    if (fd >= PEEK(fdtable, table, max_fds))
        return 0;
    return peek_u64(PEEK(fdtable, table, fd) + (u64)fd * sizeof(kptr));
}

static __always_inline u64 filesystem_magic(kptr inode)
{
    return PEEK(super_block, PEEK(inode, inode, i_sb), s_magic);
}

/* The generation tells apart the files that have had one inode number. */
static __always_inline u64 inode_key(enum kind kind, kptr inode, u64 variant)
{
    u64 device = PEEK(super_block, PEEK(inode, inode, i_sb), s_dev);
    return make_key(kind, device << 32 | PEEK(inode, inode, i_generation),
                    PEEK(inode, inode, i_ino), variant);
}

/* An IPv4 address is held as ::ffff:a.b.c.d, so that the two families meet. */
struct endpoint {
    u64 high, low;
    u64 port;
};

static __always_inline void tcp_endpoints(kptr sock, struct endpoint *local,
                                          struct endpoint *remote)
{
    if (PEEK(sock_common, sock, skc_family) == AF_INET6 && EXISTS(sock_common, skc_v6_daddr)) {
        local->high = peek_u64(FIELD_AT(sock_common, sock, skc_v6_rcv_saddr));
        local->low = peek_u64(FIELD_AT(sock_common, sock, skc_v6_rcv_saddr) + 8);
        remote->high = peek_u64(FIELD_AT(sock_common, sock, skc_v6_daddr));
        remote->low = peek_u64(FIELD_AT(sock_common, sock, skc_v6_daddr) + 8);
    } else {
        local->high = remote->high = 0;
        local->low = PEEK(inet_sock, sock, inet_saddr) << 32 | 0xffff0000;
        remote->low = PEEK(sock_common, sock, skc_daddr) << 32 | 0xffff0000;
    }
    /* Unlike skc_num, inet_sport survives a reset, while data may still wait to be read. */
    local->port = __builtin_bswap16(PEEK(inet_sock, sock, inet_sport));
    remote->port = __builtin_bswap16(PEEK(sock_common, sock, skc_dport));
}

static __always_inline bool is_loopback(const struct endpoint *end)
{
    return !end->high && (end->low == 1ULL << 56 || (end->low & 0xffffffffff) == 0x7fffff0000);
}

static __always_inline kptr sock_of(kptr file)
{
    return PEEK(socket, PEEK(file, file, private_data), sk);
}

/* The kind of a stream socket that is recorded, or 0. */
static __always_inline enum kind socket_kind(kptr sock)
{
    u32 family = PEEK(sock_common, sock, skc_family), protocol = PEEK(sock, sock, sk_protocol);
    if (PEEK(sock, sock, sk_type) != SOCK_STREAM)
        return 0;
    if (family == AF_UNIX)
        return KIND_UNIX;
    if (family != AF_INET && family != AF_INET6)
        return 0;
    return protocol == IPPROTO_TCP || protocol == IPPROTO_MPTCP ? KIND_TCP : 0;
}

/* The same at both ends of a connection; 0 if there is none. Ports and socket addresses are used
 * again, so each connect starts a new life of its key. */
SUBPROGRAM u64 connection_key(kptr sock)
{
    u64 one, other, scope = 0;
    enum kind kind = socket_kind(sock);
    if (kind == KIND_UNIX) {
        one = sock;
        other = PEEK(unix_sock, sock, peer);
        if (!other)
            return 0;
    } else if (kind == KIND_TCP) {
        struct endpoint local, remote;
        tcp_endpoints(sock, &local, &remote);
        if (!remote.port)
            return 0;
        one = mix(mix(mix(0, local.port), local.high), local.low);
        other = mix(mix(mix(0, remote.port), remote.high), remote.low);
        if (is_loopback(&local) || is_loopback(&remote))
            scope = PEEK(net, PEEK(sock_common, sock, skc_net.net), ns.inum);
    } else {
        return 0;
    }
    return one < other ? make_key(kind, one, other, scope) : make_key(kind, other, one, scope);
}

SUBPROGRAM u64 device_key(kptr inode, u32 access)
{
    u32 device = PEEK(inode, inode, i_rdev), major = device >> 20, minor = device & 0xfffff;
    /* null, zero, full, random and urandom pass nothing on. */
    if (major == 1 && (minor == 3 || minor == 5 || (minor >= 7 && minor <= 9)))
        return 0;
    /* All terminal masters share one inode, which would join unrelated terminals. */
    if (major == 5 && minor == 2)
        return 0;
    /* What is typed and what is printed are two objects. */
    if (major == 4 || major == 5 || (major >= 136 && major <= 143))
        return inode_key(KIND_TERMINAL, inode, access);
    return inode_key(KIND_DEVICE, inode, 0);
}

/* False if nothing that is recorded flows through `file`. `access` is the FMODE_ bit that the call
 * needs, or 0. */
static __always_inline bool identify(struct object *object, kptr file, u32 access)
{
    if (!file || (PEEK(file, file, f_mode) & access) != access)
        return false;
    kptr inode = PEEK(file, file, f_inode);
    u32 type = PEEK(inode, inode, i_mode) & S_IFMT;
    u64 key = 0;
    if (type == S_IFREG) {
        /* eventfd, epoll and their kind share one inode, which newer kernels call regular. */
        if (filesystem_magic(inode) != ANON_INODE_FS_MAGIC)
            key = inode_key(KIND_FILE, inode, 0);
    } else if (type == S_IFIFO) {
        key = inode_key(KIND_PIPE, inode, 0);
    } else if (type == S_IFSOCK) {
        if (filesystem_magic(inode) == SOCKFS_MAGIC)
            key = connection_key(sock_of(file));
    } else if (type == S_IFCHR) {
        key = device_key(inode, access);
    } else if (type == S_IFBLK) {
        key = inode_key(KIND_DEVICE, inode, 0);
    }
    object->key = key;
    object->file = file;
    object->inode = inode;
    return key;
}

static __always_inline bool is_connection(u64 key)
{
    return kind_of(key) == KIND_TCP || kind_of(key) == KIND_UNIX;
}
