/* The identity of a socket: its kind, its endpoints, and the key of its connection.
 *
 * An endpoint's `high` and `low` are the two halves of an IPv6 address, loaded as little-endian
 * words. So `address << 32 | 0xffff0000` is the low half of ::ffff:a.b.c.d, the form for IPv4. */
#pragma once

#include "inode.h"

static __always_inline void inet_endpoints(kptr sock, struct endpoint *local,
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
    /* Unlike skc_num, inet_sport survives a reset, when data may still be waiting to be read. */
    local->port = __builtin_bswap16(PEEK(inet_sock, sock, inet_sport));
    remote->port = __builtin_bswap16(PEEK(sock_common, sock, skc_dport));
}

/* Whether the address is ::1 or in 127.0.0.0/8. */
static __always_inline bool is_loopback(const struct endpoint *endpoint)
{
    return !endpoint->high &&
           (endpoint->low == 1ULL << 56 || (endpoint->low & 0xffffffffff) == 0x7fffff0000);
}

static __always_inline kptr sock_of(kptr file)
{
    return PEEK(socket, PEEK(file, file, private_data), sk);
}

/* Returns the inode number of the socket's network namespace. */
static __always_inline u32 network_of(kptr sock)
{
    return PEEK(net, PEEK(sock_common, sock, skc_net.net), ns.inum);
}

/* Returns 0 for netlink, which as a rule only asks the kernel about itself. */
static __always_inline enum kind socket_kind(kptr sock)
{
    u32 family = PEEK(sock_common, sock, skc_family);
    u32 protocol = PEEK(sock, sock, sk_protocol);
    u32 type = PEEK(sock, sock, sk_type);
    if (family == AF_UNIX)
        return type == SOCK_DGRAM ? KIND_DATAGRAMS : KIND_UNIX;
    if (family != AF_INET && family != AF_INET6)
        return !family || family == AF_NETLINK ? 0 : KIND_SOCKET;
    if (type == SOCK_STREAM && (protocol == IPPROTO_TCP || protocol == IPPROTO_MPTCP))
        return KIND_TCP;
    bool is_udp = type == SOCK_DGRAM && (protocol == IPPROTO_UDP || protocol == IPPROTO_UDPLITE);
    return is_udp ? KIND_UDP : KIND_SOCKET;
}

/* Returns a key that is the same at both ends of a connection, or 0 if there is no connection.
 * Ports and the kernel addresses of sockets are reused, so each connect starts a new epoch of its
 * key. */
SUBPROGRAM u64 connection_key(kptr sock)
{
    u64 one;
    u64 other;
    u64 scope = 0;
    enum kind kind = socket_kind(sock);
    if (kind == KIND_UNIX) {
        one = sock;
        other = PEEK(unix_sock, sock, peer);
        if (!other)
            return 0;
    } else if (kind == KIND_TCP) {
        struct endpoint local, remote;
        inet_endpoints(sock, &local, &remote);
        if (!remote.port)
            return 0;
        one = mix(mix(mix(0, local.port), local.high), local.low);
        other = mix(mix(mix(0, remote.port), remote.high), remote.low);
        /* Each network namespace can have its own connection between these same addresses. */
        if (is_loopback(&local) || is_loopback(&remote) ||
            (local.high == remote.high && local.low == remote.low))
            scope = network_of(sock);
    } else {
        return 0;
    }
    return one < other ? make_key(kind, one, other, scope) : make_key(kind, other, one, scope);
}

/* Returns the key of all that one Unix datagram socket has sent. A datagram knows its sender until
 * it is read, whereas the path that it was sent to may be a symlink. */
static __always_inline u64 datagrams_key(kptr sender)
{
    return make_key(KIND_DATAGRAMS, sender, 0, 0);
}

static __always_inline bool is_connection(u64 key)
{
    return kind_of(key) == KIND_TCP || kind_of(key) == KIND_UNIX;
}

/* Returns the address family of the datagram that a corked UDP socket is still gathering, or 0. A
 * socket is corked while it joins several sends into one datagram. */
static __always_inline u8 corked_family(const struct object *object)
{
    return kind_of(object->key) == KIND_UDP ? PEEK(udp_sock, sock_of(object->file), pending) : 0;
}

/* Reads the destination of the datagram that a corked UDP socket is gathering. */
SUBPROGRAM int read_cork(struct endpoint *endpoint, kptr sock, u32 family)
{
    kptr flow = FIELD_AT(inet_sock, sock, cork.fl);
    if (!endpoint)
        return 0;
    if (family == AF_INET) {
        *endpoint = (struct endpoint){0, PEEK(flowi4, flow, daddr) << 32 | 0xffff0000,
                                      __builtin_bswap16(PEEK(flowi4, flow, uli.ports.dport))};
    } else {
        endpoint->high = peek_u64(FIELD_AT(flowi6, flow, daddr));
        endpoint->low = peek_u64(FIELD_AT(flowi6, flow, daddr) + 8);
        endpoint->port = __builtin_bswap16(PEEK(flowi6, flow, uli.ports.dport));
    }
    return 0;
}

/* Reads a `struct sockaddr`. The port is 0 if the struct holds no IP address. */
SUBPROGRAM int read_endpoint(struct endpoint *endpoint, u64 address, int len, bool is_in_kernel)
{
    if (!endpoint)
        return 0;
    /* The family, the port and an IPv4 address are in the first word. An IPv6 address follows
     * it. */
    u64 words[3] = {};
    /* An IPv6 address ends at byte 24, and a `struct sockaddr_in` has 16 bytes. */
    u64 size = len >= 24 ? 24 : 8;
    if (is_in_kernel)
        bpf_probe_read_kernel(words, size, (void *)address);
    else
        bpf_probe_read_user(words, size, (void *)address);
    u16 family = words[0];
    u16 port = __builtin_bswap16(words[0] >> 16);
    if (family == AF_INET6 && len >= 24)
        *endpoint = (struct endpoint){words[1], words[2], port};
    else if ((family == AF_INET || !family) && len >= 16)
        *endpoint = (struct endpoint){0, words[0] >> 32 << 32 | 0xffff0000, port};
    else
        *endpoint = (struct endpoint){};
    return 0;
}
