/* io_uring's types and numbers, as of Linux 6.0 and later. */
#pragma once

#include "compat.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct io_cqe {
    u64 user_data;
    int fd;
};
struct io_kiocb {
    void *file, *ctx, *async_data;
    u8 opcode;
    struct io_cqe cqe;
    u32 flags;
};
struct io_uring_cqe {
    u64 user_data;
    int res;
};
struct io_rsrc_node {
    unsigned long file_ptr;
};
struct io_rsrc_data {
    unsigned int nr;
    void *nodes;
};
struct io_file_table {
    struct io_rsrc_data data;
    void *files;
};
struct io_ring_ctx {
    struct io_file_table file_table;
    unsigned int nr_user_files;
};

/* Each of these lies at the start of its request. */
struct io_splice {
    int splice_fd_in;
    unsigned int flags;
};
struct io_sr_msg {
    void *umsg, *addr;
    u16 flags, addr_len;
};
struct io_accept {
    u32 file_slot;
};
struct open_how {
    u64 flags;
};
struct io_open {
    u32 file_slot;
    struct open_how how;
};
/* A link's and a symlink's are laid out the same. */
struct io_rename {
    int old_dfd, new_dfd, flags;
};
struct io_unlink {
    int dfd, flags;
};

struct msghdr {
    void *msg_name;
    int msg_namelen;
};
struct io_async_msghdr {
    struct msghdr msg;
};

#pragma clang attribute pop

enum ring_operation {
    RING_READV = 1,
    RING_WRITEV = 2,
    RING_READ_FIXED = 4,
    RING_WRITE_FIXED = 5,
    RING_SENDMSG = 9,
    RING_RECVMSG = 10,
    RING_ACCEPT = 13,
    RING_CONNECT = 16,
    RING_FALLOCATE = 17,
    RING_OPENAT = 18,
    RING_FILES_UPDATE = 20,
    RING_READ = 22,
    RING_WRITE = 23,
    RING_SEND = 26,
    RING_RECV = 27,
    RING_OPENAT2 = 28,
    RING_SPLICE = 30,
    RING_TEE = 33,
    RING_RENAMEAT = 35,
    RING_UNLINKAT = 36,
    RING_SYMLINKAT = 38,
    RING_LINKAT = 39,
    RING_FSETXATTR = 41,
    RING_SETXATTR = 42,
    RING_SOCKET = 45,
    RING_SEND_ZC = 47,
    RING_SENDMSG_ZC = 48,
    RING_READ_MULTISHOT = 49,
    RING_FIXED_FD_INSTALL = 54,
    RING_FTRUNCATE = 55,
    RING_RECV_ZC = 58,
    RING_READV_FIXED = 60,
    RING_WRITEV_FIXED = 61,
    RING_PIPE = 62,
    /* Ours, for one that is over. */
    RING_STALE = 255,
};

#define IOSQE_FIXED_FILE 1
#define IOSQE_LINKS (4 | 8)
#define IOSQE_CQE_SKIP_SUCCESS 64
#define IORING_RECV_MULTISHOT 2
#define IORING_FILE_INDEX_ALLOC 0xffffffff
#define SPLICE_F_FD_IN_FIXED (1U << 31)

/* From 6.13 on, the completion tracepoint passes the whole entry. */
const volatile bool completions_have_entry;

static __always_inline u8 submission_flags(kptr request)
{
    return peek_u8(FIELD_AT(io_kiocb, request, flags));
}

/* The low bits of a registered file's address are flags. */
static __always_inline kptr registered_file(kptr ring, u32 slot)
{
    if (EXISTS(io_ring_ctx, file_table.files)) {
        kptr files = PEEK(io_ring_ctx, ring, file_table.files);
        return slot < PEEK(io_ring_ctx, ring, nr_user_files) ? peek_u64(files + slot * 8ULL) & ~7ULL
                                                             : 0;
    }
    if (slot >= PEEK(io_ring_ctx, ring, file_table.data.nr))
        return 0;
    kptr node = peek_u64(PEEK(io_ring_ctx, ring, file_table.data.nodes) + slot * 8ULL);
    return PEEK(io_rsrc_node, node, file_ptr) & ~7ULL;
}

/* The text of a request's name, which follows `field`. Its type varies, and not its layout. */
#define REQUEST_NAME(type, request, field, index)                                                  \
    peek_u64(peek_u64(FIELD_AT(type, request, field) + sizeof(int) + (index) * sizeof(kptr)))
