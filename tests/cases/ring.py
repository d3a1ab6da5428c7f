"""Just enough of io_uring to drive it by hand."""

import mmap
import struct

from prelude import call, peek, store

READV, WRITEV, SENDMSG, RECVMSG, ACCEPT, CONNECT, OPENAT = 1, 2, 9, 10, 13, 16, 18
READ, WRITE, SEND, RECV, SPLICE, PROVIDE_BUFFERS, RENAMEAT = 22, 23, 26, 27, 30, 31, 35
FIXED_FILE, LINK, ASYNC, BUFFER_SELECT, SKIP_SUCCESS = 1, 4, 16, 32, 64
ACCEPT_MULTISHOT, RECV_MULTISHOT = 1, 2
SETUP_SQPOLL = 2
ENTER_GETEVENTS, ENTER_SQ_WAKEUP = 1, 2
REGISTER_FILES = 2
ENTRIES, SQE_SIZE, CQE_SIZE, SQES_OFFSET = 8, 64, 16, 0x10000000


class Ring:
    """It never wraps around, so it takes ENTRIES requests in all."""

    def __init__(self, flags=0):
        params = store(struct.pack('8xI108x', flags))
        self.file = call('io_uring_setup', ENTRIES, params)
        self.sq_tail, self.sq_array = struct.unpack('44xI16xI', peek(params, 68))
        self.cq_tail, self.cqes = struct.unpack('84xI12xI', peek(params, 104))
        self.rings = mmap.mmap(self.file, self.sq_array + 4 * ENTRIES)
        self.words = memoryview(self.rings).cast('I')
        self.sqes = mmap.mmap(self.file, SQE_SIZE * ENTRIES, offset=SQES_OFFSET)
        self.queued = self.completed = 0

    def register(self, *files):
        call('io_uring_register', self.file, REGISTER_FILES,
             struct.pack(f'{len(files)}i', *files), len(files))

    def queue(self, op, file, address=0, size=0, offset=0, flags=0, op_flags=0, priority=0,
              other=0):
        """`other` is a splice's input, or one more than the slot that an open fills."""
        struct.pack_into('BBHiqqiIQHHi', self.sqes, SQE_SIZE * self.queued, op, flags, priority,
                         file, offset, address, size, op_flags, self.queued, 0, 0, other)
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

    def do(self, *args, **fields):
        self.queue(*args, **fields)
        return self.result()
