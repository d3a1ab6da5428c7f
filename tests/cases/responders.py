"""Harmless versions of the activity that incident responders look for.

The tests in tests/e2e/responders.rs find each process by the name of the function that it ran.

`announce` publishes a pid or another number for the test, as the name of a directory. The files `a`
and `b` come from the test's fixture.
"""

import os
import signal
import socket
import struct

from prelude import (MNT_DETACH, NEWNS, NEWUTS, alloc, announce, append_file, call, isolate, join,
                     read_file, run, spawn)

NOBODY = 65534
DAEMON = 1
CAPABILITY_VERSION_3 = 0x20080522
CAP_CHOWN_AND_KILL = 0x21
BPF_PROG_LOAD = 5
SOCKET_FILTER = 1


def run_each(*actions):
    """Runs each function in a process of its own, which announces its pid under that name."""
    def announce_and_run(action):
        announce(action.__name__)
        action()
    os.chmod('.', 0o777)
    for action in actions:
        join(spawn(announce_and_run, action))


def switch_user(uid):
    os.setresgid(uid, uid, uid)
    os.setresuid(uid, uid, uid)


def drops_root():
    switch_user(NOBODY)


def drops_capabilities():
    capabilities = struct.pack('6I', CAP_CHOWN_AND_KILL, CAP_CHOWN_AND_KILL, 0, 0, 0, 0)
    call('capset', alloc(struct.pack('Ii', CAPABILITY_VERSION_3, 0)), capabilities)


def logs_in():
    """Starts an audit session as a login does, and then changes user as sudo does."""
    def as_another_user():
        announce('after_sudo')
        switch_user(NOBODY)
        os.execv('/bin/sh', ['sh', '-c', 'echo > in-session'])
    append_file('/proc/self/loginuid', b'%d' % DAEMON)
    announce('session', int(read_file('/proc/self/sessionid')))
    join(spawn(as_another_user))


def outside_the_session():
    append_file('out-of-session', b'.')


def identities():
    run_each(drops_root, drops_capabilities, logs_in, outside_the_session)


def attributes():
    """Changes each file in a process that has read `a`, and inspects it in one that has read `b`.
    """
    def change_after_reading(name, change):
        read_file('a')
        change(name)

    def inspect_after_reading(name):
        read_file('b')
        os.stat(name)
        os.listxattr(name)
    changes = {
        'chown': lambda name: os.chown(name, NOBODY, NOBODY),
        'setxattr': lambda name: os.setxattr(name, 'trusted.note', b'.'),
        'fsetxattr': lambda name: os.setxattr(os.open(name, os.O_RDONLY), 'trusted.note', b'.'),
        'removexattr': lambda name: os.removexattr(name, 'trusted.note'),
        'utimes': lambda name: os.utime(name, (0, 0)),
        'futimens': lambda name: os.utime(os.open(name, os.O_RDONLY), (0, 0)),
        'chattr': lambda name: run('chattr', '+d', name),
    }
    for name in changes:
        append_file(name, b'.')
    os.setxattr('removexattr', 'trusted.note', b'.')
    for name, change in changes.items():
        join(spawn(change_after_reading, name, change))
        join(spawn(inspect_after_reading, name))


def mounts():
    isolate(NEWNS)
    os.mkdir('mount-point')
    call('mount', 'none', 'mount-point', 'tmpfs', 0, None)
    call('umount2', 'mount-point', MNT_DETACH)


def unshares():
    isolate(NEWUTS)


def joins_a_namespace():
    def enter():
        announce('after_setns')
        call('setns', original, NEWUTS)
    original = os.open('/proc/self/ns/uts', os.O_RDONLY)
    isolate(NEWUTS)
    join(spawn(enter))


def chroots():
    os.mkdir('jail')
    os.chroot('jail')


def loads_bpf():
    # These are the BPF instructions `r0 = 0` and `exit`.
    return_zero = struct.pack('B7xB7x', 0xb7, 0x95)
    program = struct.pack('IIPP', SOCKET_FILTER, 2, alloc(return_zero), alloc(b'GPL\0'))
    read_file('a')
    call('bpf', BPF_PROG_LOAD, program, len(program))


def listens():
    announce('port', socket.create_server(('127.0.0.1', 0)).getsockname()[1])


def sends_udp():
    sender, receiver = [socket.socket(type=socket.SOCK_DGRAM) for _ in range(2)]
    receiver.bind(('127.0.0.1', 0))
    announce('udp_port', receiver.getsockname()[1])
    sender.sendto(b'.', receiver.getsockname())


def takes_a_descriptor():
    call('pidfd_getfd', os.pidfd_open(os.getppid()), 1, 0)


def is_refused():
    def expect_error(error, action, *args):
        try:
            action(*args)
        except error:
            return
        raise AssertionError(f'{args} was allowed')
    for name in 'secret', 'no-program':
        os.close(os.open(name, os.O_CREAT, 0o600))
    not_listening = socket.socket()
    not_listening.bind(('127.0.0.1', 0))
    announce('closed_port', not_listening.getsockname()[1])
    switch_user(NOBODY)
    expect_error(PermissionError, os.open, 'secret', os.O_RDONLY)
    expect_error(PermissionError, os.execv, './no-program', ['no-program'])
    expect_error(ConnectionRefusedError, socket.socket().connect, not_listening.getsockname())
    expect_error(FileNotFoundError, os.open, 'missing', os.O_RDONLY)
    expect_error(FileNotFoundError, os.execv, './missing', ['missing'])


def ends_badly():
    def exit_with_3():
        announce('exits_with_3')
        os._exit(3)

    def kill_self():
        announce('is_killed')
        signal.raise_signal(signal.SIGKILL)
    os.waitpid(spawn(exit_with_3), 0)
    os.waitpid(spawn(kill_self), 0)


def events():
    run_each(mounts, unshares, joins_a_namespace, chroots, loads_bpf, listens, sends_udp,
             takes_a_descriptor, is_refused, ends_badly)


def long_names():
    """Writes to a path of 4,095 bytes, the longest that a call takes, and to a longer one."""
    data = read_file('a')
    while 4095 - len(os.getcwd()) > 200:
        os.mkdir('d' * 100)
        os.chdir('d' * 100)
    max_name_length = 4095 - len(os.getcwd()) - 1
    append_file('w' * max_name_length, data)
    append_file('c' * (max_name_length + 50), data)
