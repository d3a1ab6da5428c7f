"""A minimal io_uring client on raw system calls, for the cases in io_uring.py."""

import mmap
import struct

from prelude import alloc, call, peek

# Opcodes (IORING_OP_*).
READV = 1
WRITEV = 2
SENDMSG = 9
RECVMSG = 10
ACCEPT = 13
CONNECT = 16
OPENAT = 18
READ = 22
WRITE = 23
SEND = 26
RECV = 27
SPLICE = 30
PROVIDE_BUFFERS = 31
RENAMEAT = 35
# Flags of a request (IOSQE_*).
FIXED_FILE = 1
LINK = 4
ASYNC = 16
BUFFER_SELECT = 32
SKIP_SUCCESS = 64
# Flags that go in a request's `priority` field.
ACCEPT_MULTISHOT = 1
RECV_MULTISHOT = 2
# Arguments of io_uring_setup, io_uring_enter and io_uring_register.
SETUP_SQPOLL = 2
ENTER_GETEVENTS = 1
ENTER_SQ_WAKEUP = 2
REGISTER_FILES = 2

ENTRIES = 8
SQE_SIZE = 64
CQE_SIZE = 16
SQES_OFFSET = 0x10000000


class Ring:
    """One io_uring instance. Its queues never wrap, so it takes ENTRIES requests in all."""

    def __init__(self, flags=0):
        params = alloc(struct.pack('8xI108x', flags))
        self.file = call('io_uring_setup', ENTRIES, params)
        # These are byte offsets into the shared rings, from struct io_uring_params.
        self.sq_tail, self.sq_array = struct.unpack('44xI16xI', peek(params, 68))
        self.cq_tail, self.cqes = struct.unpack('84xI12xI', peek(params, 104))
        self.rings = mmap.mmap(self.file, self.sq_array + 4 * ENTRIES)
        self.words = memoryview(self.rings).cast('I')
        self.sqes = mmap.mmap(self.file, SQE_SIZE * ENTRIES, offset=SQES_OFFSET)
        self.queued = self.completed = 0

    def register(self, *files):
        """Registers descriptors as fixed files. A descriptor of -1 leaves its slot empty."""
        call('io_uring_register', self.file, REGISTER_FILES,
             struct.pack(f'{len(files)}i', *files), len(files))

    def queue(self, op, file, address=0, size=0, offset=0, flags=0, op_flags=0, priority=0,
              file_index=0):
        """Fills in the next submission queue entry.

        `file_index` is one more than the slot that an open fills. For a splice it is the input
        descriptor, which shares that field.
        """
        # This is the start of a struct io_uring_sqe.
        struct.pack_into('BBHiqqiIQHHi', self.sqes, SQE_SIZE * self.queued, op, flags, priority,
                         file, offset, address, size, op_flags, self.queued, 0, 0, file_index)
        self.words[self.sq_array // 4 + self.queued] = self.queued
        self.queued += 1

    def submit(self, wait_for=0):
        count = self.queued - self.words[self.sq_tail // 4]
        self.words[self.sq_tail // 4] = self.queued
        call('io_uring_enter', self.file, count, wait_for, ENTER_GETEVENTS | ENTER_SQ_WAKEUP, 0, 0)

    def result(self):
        """Submits what is queued, and waits for the next completion."""
        self.completed += 1
        while self.words[self.cq_tail // 4] < self.completed:
            self.submit(self.completed)
        result, = struct.unpack_from('8xi', self.rings, self.cqes + CQE_SIZE * (self.completed - 1))
        assert result >= 0, f'a request failed with errno {-result}'
        return result

    def execute(self, *args, **fields):
        """Queues one request, and returns the result of the next completion."""
        self.queue(*args, **fields)
        return self.result()
