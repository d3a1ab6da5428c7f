"""The scenario for recording a cgroup whose processes are already running.

They hold open files and shared memory, or are blocked in a call, when the recording starts.

`older` is the entry point. The files `a` to `d` come from the test's fixture, and each holds its
own name, which is the token that a process passes on.
"""

import mmap
import os
import socket

from prelude import (announce, append_file, await_announced, await_step, copy, enter_cgroup, join,
                     mark_step, new_file, read_file, spawn, wait_until)

# System call numbers on x86-64.
READ = 0
WRITE = 1
SENDFILE = 40
MORE_THAN_A_PIPE_HOLDS = 1 << 20


def spawn_as(name, action):
    """Runs `action` in a child that first announces its pid as `name`, and returns that pid."""
    def announce_and_run():
        announce(name)
        action()
    return spawn(announce_and_run)


def when_recording(action):
    def wait_and_run():
        await_step('recording')
        action()
    return wait_and_run


def await_blocked(name, number):
    """Waits until the announced process is blocked in the system call with this number."""
    wait_until(
        lambda: read_file(f'/proc/{await_announced(name)}/syscall').startswith(b'%d ' % number))


def file_holder():
    """Opens a file before the recording starts, and writes to it afterwards."""
    held = new_file('held')
    mark_step('opened')
    await_step('recording')
    os.write(held, read_file('a'))


def memory_sharers():
    """Starts two processes that share a page from before the recording, and returns their pids."""
    page = mmap.mmap(-1, 1)

    def store_token():
        page[:] = read_file('b')
        mark_step('stored')

    def load_token():
        await_step('stored')
        append_file('through-memory', page[:])
    pids = spawn_as('giver', when_recording(store_token)), spawn_as('taker', load_token)
    page.close()
    return pids


def blocked_reader():
    reader, writer = os.pipe()
    return (spawn_as('reader', lambda: append_file('through-blocked-read', os.read(reader, 1))),
            spawn(when_recording(lambda: os.write(writer, read_file('c')))))


def blocked_writer():
    reader, writer = os.pipe()

    def drain():
        """The write is still blocked when its first byte reaches the file."""
        append_file('through-blocked-write', os.read(reader, 1))
        remaining = MORE_THAN_A_PIPE_HOLDS - 1
        while remaining:
            remaining -= len(os.read(reader, remaining))
    return (spawn_as('writer', lambda: os.write(writer, read_file('d') * MORE_THAN_A_PIPE_HOLDS)),
            spawn(when_recording(drain)))


def blocked_copy():
    reader, writer = socket.socketpair()
    source = new_file('large', b'x' * MORE_THAN_A_PIPE_HOLDS)

    def drain():
        append_file('through-blocked-copy', reader.recv(1))
        reader.recv(MORE_THAN_A_PIPE_HOLDS - 1, socket.MSG_WAITALL)

    def send():
        os.sendfile(writer.fileno(), source, 0, MORE_THAN_A_PIPE_HOLDS)
    return spawn_as('copier', send), spawn(when_recording(drain))


def parent(cgroup):
    enter_cgroup(cgroup)
    pids = [spawn_as('holder', file_holder), *memory_sharers(), *blocked_reader(),
            *blocked_writer(), *blocked_copy()]
    mark_step('forked')
    join(*pids)


def latecomer():
    """Writes one file from outside the cgroup, and another after being moved into it."""
    await_step('recording')
    append_file('before-the-move', read_file('a'))
    mark_step('outside')
    await_step('moved')
    append_file('after-the-move', read_file('b'))


def older(cgroup):
    """Starts the processes, marks `ready`, and goes on when the test marks `recording`.

    This process itself stays outside the cgroup.
    """
    parent_pid = spawn_as('parent', lambda: parent(cgroup))
    latecomer_pid = spawn(latecomer)
    await_step('forked')
    await_step('opened')
    await_blocked('reader', READ)
    await_blocked('writer', WRITE)
    await_blocked('copier', SENDFILE)
    mark_step('ready')
    await_step('outside')
    enter_cgroup(cgroup, latecomer_pid)
    mark_step('moved')
    copy('a', 'by-an-outsider')
    join(parent_pid, latecomer_pid)
