"""Reflinks, AIO, and unusual ways to name or run a file."""

import fcntl
import os
import struct

from lanes import after_sending, carry, case, token
from prelude import (AT_EMPTY_PATH, AT_FDCWD, PAGE, call, child, get, join, mount_btrfs, new_file,
                     peek, put, store)

FICLONE, FICLONERANGE = 0x40049409, 0x4020940d
AIO_READ, AIO_WRITE = 0, 1
AT_SYMLINK_FOLLOW, RENAME_EXCHANGE = 0x400, 2


def prepare():
    mount_btrfs('btrfs')


def on_btrfs(name, flags=0):
    return os.open(f'../../btrfs/{name}-{os.getpid()}', os.O_RDWR | os.O_CREAT | flags)


def reflink(clone):
    original, twin = on_btrfs('original'), on_btrfs('twin')

    def receive():
        join(child(clone, original, twin))
        return os.pread(twin, 1, 0)
    carry(lambda: os.write(original, token() * PAGE), after_sending(receive))


@case
def ficlone():
    reflink(lambda original, twin: fcntl.ioctl(twin, FICLONE, original))


@case
def ficlonerange():
    reflink(lambda original, twin:
            fcntl.ioctl(twin, FICLONERANGE, struct.pack('qQQQ', original, 0, PAGE, 0)))


def aio(op, file, data):
    """Returns the buffer's first byte once the request is complete."""
    context, event, buffer = store(bytes(8)), store(bytes(32)), store(data * PAGE)
    call('io_setup', 1, context)
    context, = struct.unpack('l', peek(context, 8))
    request = store(struct.pack('16xHhIQQq16x', op, 0, file, buffer, PAGE, 0))
    assert call('io_submit', context, 1, struct.pack('P', request)) == 1
    assert call('io_getevents', context, 1, 1, event, None) == 1
    assert struct.unpack('16xq', peek(event, 24)) == (PAGE,)
    return peek(buffer)


def through_aio(file):
    carry(lambda: aio(AIO_WRITE, file, token()), after_sending(lambda: aio(AIO_READ, file, b'.')))


@case
def aio_buffered():
    through_aio(new_file('file'))


@case
def aio_direct():
    through_aio(on_btrfs('direct', os.O_DIRECT))


# In the cases that name a file, nothing touches it afterwards. Only the call under test makes it
# the one that `out` leads to.

def unnamed_file(link):
    os.unlink('out')
    file = os.open('.', os.O_TMPFILE | os.O_WRONLY)
    carry(lambda: os.write(file, token()), after_sending(lambda: link(file)))


@case
def tmpfile_linked_by_descriptor():
    unnamed_file(lambda file: call('linkat', file, '', AT_FDCWD, 'out', AT_EMPTY_PATH))


@case
def tmpfile_linked_through_proc():
    unnamed_file(lambda file: call('linkat', AT_FDCWD, f'/proc/self/fd/{file}', AT_FDCWD, 'out',
                                   AT_SYMLINK_FOLLOW))


def exchange(one, other):
    carry(lambda: put('staged', token()),
          after_sending(lambda: call('renameat2', AT_FDCWD, one, AT_FDCWD, other, RENAME_EXCHANGE)))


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
    carry(lambda: put('old/deep/file', token()), after_sending(lambda: os.rename('old', 'new')))


def run_with_the_token_inside(path, execute):
    """The program never reads its own file, so only the exec brings the token in."""
    def send():
        put(path, get('../../marked').replace(b'<token>?', b'<token>' + token()))
    carry(send, after_sending(lambda: join(child(execute))))


def execveat(folder, name, flags):
    call('execveat', folder, name, struct.pack('PP', store(b'marked\0'), 0), None, flags)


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
