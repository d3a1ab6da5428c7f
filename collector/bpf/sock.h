/* The identity of a socket. */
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

static __always_inline u32 network_of(kptr sock)
{
    return PEEK(net, PEEK(sock_common, sock, skc_net.net), ns.inum);
}

/* 0 for netlink, which as a rule only asks the kernel about itself. */
static __always_inline enum kind socket_kind(kptr sock)
{
    u32 family = PEEK(sock_common, sock, skc_family), protocol = PEEK(sock, sock, sk_protocol);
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
        inet_endpoints(sock, &local, &remote);
        if (!remote.port)
            return 0;
        one = mix(mix(mix(0, local.port), local.high), local.low);
        other = mix(mix(mix(0, remote.port), remote.high), remote.low);
        if (is_loopback(&local) || is_loopback(&remote) ||
            (local.high == remote.high && local.low == remote.low))
            scope = network_of(sock);
    } else {
        return 0;
    }
    return one < other ? make_key(kind, one, other, scope) : make_key(kind, other, one, scope);
}

/* What one Unix socket has sent. A datagram knows its sender until it is read, whereas the name
 * that it was sent to may be a symlink. */
static __always_inline u64 datagrams_key(kptr sender)
{
    return make_key(KIND_DATAGRAMS, sender, 0, 0);
}

static __always_inline bool is_connection(u64 key)
{
    return kind_of(key) == KIND_TCP || kind_of(key) == KIND_UNIX;
}

/* The address family of the datagram that a UDP socket is still gathering, or 0. */
static __always_inline u8 corked_family(const struct object *object)
{
    return kind_of(object->key) == KIND_UDP ? PEEK(udp_sock, sock_of(object->file), pending) : 0;
}

SUBPROGRAM int read_cork(struct endpoint *end, kptr sock, u32 family)
{
    kptr flow = FIELD_AT(inet_sock, sock, cork.fl);
    if (!end)
        return 0;
    if (family == AF_INET) {
        *end = (struct endpoint){0, PEEK(flowi4, flow, daddr) << 32 | 0xffff0000,
                                 __builtin_bswap16(PEEK(flowi4, flow, uli.ports.dport))};
    } else {
        end->high = peek_u64(FIELD_AT(flowi6, flow, daddr));
        end->low = peek_u64(FIELD_AT(flowi6, flow, daddr) + 8);
        end->port = __builtin_bswap16(PEEK(flowi6, flow, uli.ports.dport));
    }
    return 0;
}

/* Reads a `struct sockaddr`. The port stays 0 if that holds no IP address. */
SUBPROGRAM int read_endpoint(struct endpoint *end, u64 address, int len, bool is_in_kernel)
{
    if (!end)
        return 0;
    /* The family, the port and an IPv4 address are in its first word, and an IPv6 one follows. */
    u64 words[3] = {}, size = len >= 24 ? 24 : 8;
    if (is_in_kernel)
        bpf_probe_read_kernel(words, size, (void *)address);
    else
        bpf_probe_read_user(words, size, (void *)address);
    u16 family = words[0], port = __builtin_bswap16(words[0] >> 16);
    if (family == AF_INET6 && len >= 24)
        *end = (struct endpoint){words[1], words[2], port};
    else if ((family == AF_INET || !family) && len >= 16)
        *end = (struct endpoint){0, words[0] >> 32 << 32 | 0xffff0000, port};
    else
        *end = (struct endpoint){};
    return 0;
}
