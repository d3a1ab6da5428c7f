"""Processes that are older than the recording of their cgroup."""

import mmap
import os
import socket

from prelude import (announce, announced, await_, child, copy, enter_cgroup, get, join, new_file,
                     put, reach, wait_until)

READ, WRITE, SENDFILE = 0, 1, 40
MORE_THAN_A_PIPE_HOLDS = 1 << 20


def start(name, act):
    return child(lambda: (announce(name), act()))


def when_recording(act):
    return lambda: (await_('recording'), act())


def await_blocked(name, number):
    wait_until(lambda: get(f'/proc/{announced(name)}/syscall').startswith(b'%d ' % number))


def holder():
    held = new_file('held')
    reach('opened')
    await_('recording')
    os.write(held, get('a'))


def sharers():
    page = mmap.mmap(-1, 1)

    def give():
        page[:] = get('b')
        reach('stored')

    def take():
        await_('stored')
        put('through-memory', page[:])
    pids = start('giver', when_recording(give)), start('taker', take)
    page.close()
    return pids


def blocked_reader():
    reader, writer = os.pipe()
    return (start('reader', lambda: put('through-blocked-read', os.read(reader, 1))),
            child(when_recording(lambda: os.write(writer, get('c')))))


def blocked_writer():
    reader, writer = os.pipe()

    def drain():
        """The write is still blocked when its first byte reaches the file."""
        put('through-blocked-write', os.read(reader, 1))
        left = MORE_THAN_A_PIPE_HOLDS - 1
        while left:
            left -= len(os.read(reader, left))
    return (start('writer', lambda: os.write(writer, get('d') * MORE_THAN_A_PIPE_HOLDS)),
            child(when_recording(drain)))


def blocked_copy():
    reader, writer = socket.socketpair()
    source = new_file('large', b'x' * MORE_THAN_A_PIPE_HOLDS)

    def drain():
        put('through-blocked-copy', reader.recv(1))
        reader.recv(MORE_THAN_A_PIPE_HOLDS - 1, socket.MSG_WAITALL)

    def send():
        os.sendfile(writer.fileno(), source, 0, MORE_THAN_A_PIPE_HOLDS)
    return start('copier', send), child(when_recording(drain))


def parent(cgroup):
    enter_cgroup(cgroup)
    pids = [start('holder', holder), *sharers(), *blocked_reader(), *blocked_writer(),
            *blocked_copy()]
    reach('forked')
    join(*pids)


def latecomer():
    await_('recording')
    put('before-the-move', get('a'))
    reach('outside')
    await_('moved')
    put('after-the-move', get('b'))


def older(cgroup):
    """Reaches `ready`, and goes on when the test reaches `recording`. It stays outside itself."""
    inside, late = start('parent', lambda: parent(cgroup)), child(latecomer)
    await_('forked')
    await_('opened')
    await_blocked('reader', READ)
    await_blocked('writer', WRITE)
    await_blocked('copier', SENDFILE)
    reach('ready')
    await_('outside')
    enter_cgroup(cgroup, late)
    reach('moved')
    copy('a', 'by-an-outsider')
    join(inside, late)
