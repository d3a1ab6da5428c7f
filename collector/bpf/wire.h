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
    TAG_UNIT = 23,
    TAG_MARK = 24,
    TAG_BUSY_READ = 25,
    TAG_BUSY_WRITE = 26,
    TAG_BUSY_COPY = 27,
    TAG_LINGER = 28,
    TAG_UDP = 29,
    TAG_CHANNEL = 30,
    TAG_BIRTH = 31,
    TAG_SIGNAL = 32,
    TAG_PTRACE = 33,
    TAG_OUTSIDER = 34,
    TAG_CONTEXT = 35,
    TAG_ACT = 36,
    TAG_SOCKET_ACT = 37,
    TAG_COPY_UP = 38,
    TAG_OLDER = 39,
    TAG_HAD_OPEN = 40,
    TAG_FLOOD = 41,
    TAG_ANOMALY = 42,
    /* This list is closed. A new record is an extension, which states its type and its length. */
    TAG_EXTENSION = 63,
};

/* The low four bits of a key. */
enum kind {
    KIND_FILE = 1,
    KIND_PIPE = 2,
    KIND_TCP = 3,
    KIND_UNIX = 4,
    KIND_TERMINAL = 5,
    KIND_DEVICE = 6,
    KIND_PROCESS = 7,
    KIND_UDP = 8,
    KIND_EVENTFD = 9,
    KIND_QUEUE = 10,
    KIND_SEMAPHORES = 11,
    KIND_SEGMENT = 12,
    KIND_MEMORY = 13,
    KIND_SOCKET = 14,
    KIND_DATAGRAMS = 15,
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
    CHANGE_ATTRIBUTE = 10,
};

/* What goes into a process's timeline. */
enum act {
    ACT_OPEN = 1,
    ACT_EXEC = 2,
    ACT_CONNECT = 3,
    ACT_BIND = 4,
    ACT_LISTEN = 5,
    ACT_MOUNT = 6,
    ACT_UNMOUNT = 7,
    ACT_PIVOT_ROOT = 8,
    ACT_CHROOT = 9,
    ACT_LOAD_MODULE = 10,
    ACT_UNLOAD_MODULE = 11,
    ACT_LOAD_BPF = 12,
    ACT_TAKE_DESCRIPTOR = 13,
};

/* The first four are also the operations of our prctl marker. */
enum mark {
    MARK_ENTER = 1,
    MARK_LEAVE = 2,
    MARK_STORE = 3,
    MARK_LOAD = 4,
    MARK_NAME = 5,
    MARK_DEPEND = 6,
    MARK_EXEC = 7,
};

/* Why an event left no record. */
enum reason {
    REASON_REPEAT = 0,
    REASON_IN_UNIT = 1,
    REASON_CROSS_UNIT = 2,
    REASON_TEMPORARY_FILE = 3,
    REASON_BUSY = 4,
};
#define REASONS 5

/* A unit's id is a number above two bits. Without UNIT_COUNTED, it is the inode number of the
 * unit's connection. */
#define UNIT_GUESSED 1
#define UNIT_COUNTED 2
#define UNIT_SHIFT 2

enum loss {
    LOSS_RING_FULL = 1,
    LOSS_UNFOLLOWED = 5,
    LOSS_SHED = 6,
};

/* Each has a weight, which says how soon its events must leave the kernel. */
enum class {
    CLASS_DATA = 0,
    CLASS_FILE = 1,
    CLASS_PROCESS = 2,
    CLASS_NETWORK = 3,
    CLASS_EXEC = 4,
    CLASS_PRIVILEGE = 5,
    CLASS_PTRACE = 6,
    CLASS_SIGNAL = 7,
    CLASS_KERNEL = 8,
    CLASS_NOTICE = 9,
};
#define CLASSES 10

/* What is derived from a chain's state. */
enum label {
    LABEL_STATE = 0,
    LABEL_KEY = 1,
    LABEL_MASK = 2,
    LABEL_PRESENT = 3,
    LABEL_FINAL = 4,
};

/* In a sealed log, set in the first byte of each event. */
#define STARTS_EVENT 128

#define PATH_CUT 1
#define PATH_UNLINKED 2
#define PATH_DETACHED 4
#define PATH_OWN_ROOT 8

#define BY_NAME_EMPTIED 1
#define BY_NAME_FOLDER 2
#define BY_NAME_FOLLOWS 4
#define BY_NAME_SUBMITTED 8

#define WITNESS_WITH_PATH 2

#define ANOMALY_FOUND 1
#define ANOMALY_DISCARDS 2
#define ANOMALY_RELAPSES 4
#define ANOMALY_ON_ARM 8

#define MAX_PATH 4096
#define MAX_ARGS 32768
#define MAX_PROGRAM_NAME 64

/* The agent is to pass the frame on at once. */
#define ENTRY_URGENT 1
/* It is no frame, and has only the lane's answer to a roll call. */
#define ENTRY_ANSWER 2

/* Starts each ring entry. A frame then has its tally, `len` bytes of records, and with a seal its
 * masked tag. An entry that is shorter than this only wakes the agent. */
struct frame_head {
    u64 sequence;
    u16 lane, flags;
    u32 len;
};
_Static_assert(sizeof(struct frame_head) == 16, "the agent reads 16 bytes");

/* For measuring how long records stay in the kernel. The times are when they were written. */
struct tally {
    u32 events, critical_events;
    u64 first_ns, first_critical_ns;
};
_Static_assert(sizeof(struct tally) == 24, "the agent reads 24 bytes");

/* Of the table of paused processes. A slot with PAUSING is about to get its pid. */
#define MAX_PAUSED 4096
#define PAUSING 0xffffffff

/* An entry with this lane is no frame. It asks the agent for a file's hash, and a path follows.
 * The head's sequence number is the time. */
#define DIGEST_LANE 65534

struct digest_request {
    struct frame_head head;
    u64 key, stamp;
    u64 inode, size, changed_ns;
    u32 pid, parent_pid;
};
_Static_assert(sizeof(struct digest_request) == 64, "the agent reads 64 bytes");

/* What a snapshot tells the agent of each process, so that it can read the arguments. */
struct older_process {
    u64 key, pid;
};

#define PROFILE_CALL_IDS 1024
#define PROFILE_CALLS 120
#define SEEN_IN_TRAINING 1
#define SEEN_IN_TESTING 2

enum profile_state {
    STATE_TRAINING,
    STATE_FROZEN,
    STATE_NORMAL,
};

struct content {
    u64 key, stamp;
};

/* `backtrail-profile` describes the fields. Those that each call reads have a cache line to
 * themselves. */
struct profile {
    /* Set by the agent, and never the same for two. 0 while it is changing the profile. */
    u32 id;
    u32 state;
    s64 frozen_ns;
    u64 look_at_tick;
    /* Of a provisional one. The time is written last. */
    struct content content;
    u64 first_process, first_ns;
    u32 indexes, has_relapsed;
    u64 calls, trained_calls, settled_calls;
    u32 anomalies;
    /* Another process than the first has been in it. */
    u32 is_shared, unused[8];
    u8 index[PROFILE_CALL_IDS], seen[PROFILE_CALL_IDS];
    u8 train[PROFILE_CALLS * PROFILE_CALLS];
    /* The slack lets the verifier see that two masked indexes always fit. */
    u8 test[PROFILE_CALLS * PROFILE_CALLS + 1024];
};
_Static_assert(sizeof(struct profile) == 32000, "a profile takes 32 KB");

struct profiled_thread {
    u64 calls;
    u32 id, pid, anomalies, in_frame;
};

/* One for each CPU. */
struct counters {
    u64 syscalls;
    u64 suppressed[REASONS];
};
_Static_assert(sizeof(struct counters) == 48, "the agent reads 48 bytes");
