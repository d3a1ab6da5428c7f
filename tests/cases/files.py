"""Flow cases for reflinks, AIO, and unusual ways to name or run a file.

Each case moves a one-byte token into the file `out`, whose trace must then lead to the token's
source. A case runs two directories below the one in which `prepare` runs. See lanes.py.
"""

import fcntl
import os
import struct

from lanes import after_sending, case, token, transfer
from prelude import (AT_EMPTY_PATH, AT_FDCWD, PAGE, alloc, append_file, call, join, mount_btrfs,
                     new_file, peek, read_file, spawn)

FICLONE = 0x40049409
FICLONERANGE = 0x4020940d
AIO_READ = 0
AIO_WRITE = 1
AT_SYMLINK_FOLLOW = 0x400
RENAME_EXCHANGE = 2


def prepare():
    mount_btrfs('btrfs')


def open_on_btrfs(name, flags=0):
    return os.open(f'../../btrfs/{name}-{os.getpid()}', os.O_RDWR | os.O_CREAT | flags)


def reflink(clone):
    original = open_on_btrfs('original')
    reflinked = open_on_btrfs('twin')

    def receive():
        join(spawn(clone, original, reflinked))
        return os.pread(reflinked, 1, 0)
    transfer(lambda: os.write(original, token() * PAGE), after_sending(receive))


@case
def ficlone():
    reflink(lambda original, reflinked: fcntl.ioctl(reflinked, FICLONE, original))


@case
def ficlonerange():
    reflink(lambda original, reflinked:
            fcntl.ioctl(reflinked, FICLONERANGE, struct.pack('qQQQ', original, 0, PAGE, 0)))


def aio(op, file, data):
    """Runs one AIO request on a page filled with `data`, and returns the page's first byte."""
    context = alloc(bytes(8))
    event = alloc(bytes(32))
    buffer = alloc(data * PAGE)
    call('io_setup', 1, context)
    context, = struct.unpack('l', peek(context, 8))
    # This is a struct iocb: opcode, priority, descriptor, buffer, length and offset.
    request = alloc(struct.pack('16xHhIQQq16x', op, 0, file, buffer, PAGE, 0))
    assert call('io_submit', context, 1, struct.pack('P', request)) == 1
    assert call('io_getevents', context, 1, 1, event, None) == 1
    # The third word of a struct io_event is the result.
    assert struct.unpack('16xq', peek(event, 24)) == (PAGE,)
    return peek(buffer)


def transfer_by_aio(file):
    transfer(lambda: aio(AIO_WRITE, file, token()),
             after_sending(lambda: aio(AIO_READ, file, b'.')))


@case
def aio_buffered():
    transfer_by_aio(new_file('file'))


@case
def aio_direct():
    transfer_by_aio(open_on_btrfs('direct', os.O_DIRECT))


# The next cases give a file its name, and nothing touches the file afterwards. So only the call
# under test shows that `out` leads to it.

def unnamed_file(link):
    """Writes the token to an O_TMPFILE file, to which `link` then gives the name `out`."""
    os.unlink('out')
    file = os.open('.', os.O_TMPFILE | os.O_WRONLY)
    transfer(lambda: os.write(file, token()), after_sending(lambda: link(file)))


@case
def tmpfile_linked_by_descriptor():
    unnamed_file(lambda file: call('linkat', file, '', AT_FDCWD, 'out', AT_EMPTY_PATH))


@case
def tmpfile_linked_through_proc():
    unnamed_file(lambda file: call('linkat', AT_FDCWD, f'/proc/self/fd/{file}', AT_FDCWD, 'out',
                                   AT_SYMLINK_FOLLOW))


def exchange(first, second):
    transfer(lambda: append_file('staged', token()),
             after_sending(lambda: call('renameat2', AT_FDCWD, first, AT_FDCWD, second,
                                        RENAME_EXCHANGE)))


@case
def exchange_to_the_second_name():
    exchange('staged', 'out')


@case
def exchange_to_the_first_name():
    exchange('out', 'staged')


@case
def folder_rename():
    os.makedirs('old/deep')
    os.unlink('out')
    os.symlink('new/deep/file', 'out')
    transfer(lambda: append_file('old/deep/file', token()),
             after_sending(lambda: os.rename('old', 'new')))


def run_with_the_token_inside(path, execute):
    """Writes a copy of marked.c's binary that holds the token to `path`, and runs it.

    The program never reads its own file, so only the exec brings the token in.
    """
    def send():
        append_file(path, read_file('../../marked').replace(b'<token>?', b'<token>' + token()))
    transfer(send, after_sending(lambda: join(spawn(execute))))


def execveat(directory, name, flags):
    call('execveat', directory, name, struct.pack('PP', alloc(b'marked\0'), 0), None, flags)


@case
def execveat_in_a_folder():
    os.mkdir('bin')
    os.close(os.open('bin/program', os.O_CREAT, 0o700))
    run_with_the_token_inside('bin/program',
                              lambda: execveat(os.open('bin', os.O_PATH), 'program', 0))


@case
def fileless_exec():
    file = os.memfd_create('same')
    run_with_the_token_inside(f'/proc/self/fd/{file}', lambda: execveat(file, '', AT_EMPTY_PATH))
