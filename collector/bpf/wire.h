/* Everything that crosses the kernel boundary. docs/log-format.md gives each record's fields.
 * The collector's tests hold these numbers against the `backtrail-event` crate. */
#pragma once

enum tag {
    TAG_PRODUCER = 1,
    TAG_IMAGE = 2,
    TAG_FORK = 3,
    TAG_EXEC = 4,
    TAG_EXIT = 5,
    TAG_FILE = 6,
    TAG_TCP = 7,
    TAG_UNIX = 8,
    TAG_READ = 9,
    TAG_READ_SPAN = 10,
    TAG_WRITE = 11,
    TAG_UNDO = 12,
    TAG_COPY = 13,
    TAG_COPY_END = 14,
    TAG_MAP = 15,
    TAG_UNMAP = 16,
    TAG_REMAP = 17,
    TAG_CHANGE = 18,
    TAG_BY_NAME = 19,
    TAG_CONNECT = 20,
    TAG_ACCEPT = 21,
    TAG_LOSS = 22,
};

/* The low three bits of a key. */
enum kind {
    KIND_FILE = 1,
    KIND_PIPE = 2,
    KIND_TCP = 3,
    KIND_UNIX = 4,
    KIND_TERMINAL = 5,
    KIND_DEVICE = 6,
    KIND_PROCESS = 7,
};

enum change {
    CHANGE_CREATE = 1,
    CHANGE_TRUNCATE = 2,
    CHANGE_CHMOD = 3,
    CHANGE_CHOWN = 4,
    CHANGE_RENAME = 5,
    CHANGE_EXCHANGE = 6,
    CHANGE_LINK = 7,
    CHANGE_SYMLINK = 8,
    CHANGE_UNLINK = 9,
};

enum loss {
    LOSS_RING_FULL = 1,
};

#define PATH_CUT 1
#define PATH_UNLINKED 2
#define PATH_DETACHED 4

#define BY_NAME_EMPTIED 1
#define BY_NAME_FOLDER 2
#define BY_NAME_FOLLOWS 4

#define MAX_PATH 4096
#define MAX_ARGS 32768

/* Starts each ring entry; `len` bytes of records follow. A shorter entry only wakes the agent. */
struct frame_head {
    u64 sequence;
    u32 lane;
    u32 len;
};
_Static_assert(sizeof(struct frame_head) == 16, "the agent reads 16 bytes");

/* One for each CPU. */
struct counters {
    u64 syscalls;
    u64 repeats_in;
    u64 repeats_out;
};
_Static_assert(sizeof(struct counters) == 24, "the agent reads 24 bytes");
