/* The kernel's io_uring types and constants, as of Linux 6.0 and later. Only the fields that are
 * read are declared, and CO-RE finds their offsets at load time. */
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

/* Each of the per-operation structs from here on lies at the start of its `io_kiocb`. */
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
/* Links and symlinks have a struct with the same layout. */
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
    URING_OP_READV = 1,
    URING_OP_WRITEV = 2,
    URING_OP_READ_FIXED = 4,
    URING_OP_WRITE_FIXED = 5,
    URING_OP_SENDMSG = 9,
    URING_OP_RECVMSG = 10,
    URING_OP_ACCEPT = 13,
    URING_OP_CONNECT = 16,
    URING_OP_FALLOCATE = 17,
    URING_OP_OPENAT = 18,
    URING_OP_FILES_UPDATE = 20,
    URING_OP_READ = 22,
    URING_OP_WRITE = 23,
    URING_OP_SEND = 26,
    URING_OP_RECV = 27,
    URING_OP_OPENAT2 = 28,
    URING_OP_SPLICE = 30,
    URING_OP_TEE = 33,
    URING_OP_RENAMEAT = 35,
    URING_OP_UNLINKAT = 36,
    URING_OP_SYMLINKAT = 38,
    URING_OP_LINKAT = 39,
    URING_OP_FSETXATTR = 41,
    URING_OP_SETXATTR = 42,
    URING_OP_SOCKET = 45,
    URING_OP_SEND_ZC = 47,
    URING_OP_SENDMSG_ZC = 48,
    URING_OP_READ_MULTISHOT = 49,
    URING_OP_FIXED_FD_INSTALL = 54,
    URING_OP_FTRUNCATE = 55,
    URING_OP_RECV_ZC = 58,
    URING_OP_READV_FIXED = 60,
    URING_OP_WRITEV_FIXED = 61,
    URING_OP_PIPE = 62,
    /* This is not the kernel's. It marks a request that is known to be over. */
    URING_OP_STALE = 255,
};

#define IOSQE_FIXED_FILE 1
/* IOSQE_IO_LINK and IOSQE_IO_HARDLINK, either of which chains the next request to this one. */
#define IOSQE_LINKS (4 | 8)
#define IOSQE_CQE_SKIP_SUCCESS 64
#define IORING_RECV_MULTISHOT 2
#define IORING_FILE_INDEX_ALLOC 0xffffffff
#define SPLICE_F_FD_IN_FIXED (1U << 31)

/* Whether the completion tracepoint passes the whole completion entry, as it does from Linux 6.13
 * on. */
const volatile bool completion_has_cqe;

static __always_inline u8 submission_flags(kptr request)
{
    return peek_u8(FIELD_AT(io_kiocb, request, flags));
}

/* Returns the registered file in a slot, or 0. The low bits of its stored address are flags. */
static __always_inline kptr registered_file(kptr uring, u32 slot)
{
    if (EXISTS(io_ring_ctx, file_table.files)) {
        kptr files = PEEK(io_ring_ctx, uring, file_table.files);
        return slot < PEEK(io_ring_ctx, uring, nr_user_files)
                   ? peek_u64(files + slot * 8ULL) & ~7ULL
                   : 0;
    }
    if (slot >= PEEK(io_ring_ctx, uring, file_table.data.nr))
        return 0;
    kptr node = peek_u64(PEEK(io_ring_ctx, uring, file_table.data.nodes) + slot * 8ULL);
    return PEEK(io_rsrc_node, node, file_ptr) & ~7ULL;
}

/* The address of the text of a request's path. The paths follow the int `field`. Their type varies
 * between kernels, but their layout does not. */
#define REQUEST_PATH(type, request, field, index)                                                  \
    peek_u64(peek_u64(FIELD_AT(type, request, field) + sizeof(int) + (index) * sizeof(kptr)))
