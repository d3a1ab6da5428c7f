"""Harmless versions of what responders look for, each in a process that announces its name."""

import os
import signal
import socket
import struct

from prelude import (MNT_DETACH, NEWNS, NEWUTS, announce, call, child, get, isolate, join, put, run,
                     store)

NOBODY, DAEMON = 65534, 1
CAPABILITY_VERSION_3, CAP_CHOWN_AND_KILL = 0x20080522, 0x21
BPF_PROG_LOAD, SOCKET_FILTER = 5, 1


def play(*acts):
    def announce_and(act):
        announce(act.__name__)
        act()
    os.chmod('.', 0o777)
    for act in acts:
        join(child(announce_and, act))


def become(uid):
    os.setresgid(uid, uid, uid)
    os.setresuid(uid, uid, uid)


def drops_root():
    become(NOBODY)


def drops_capabilities():
    kept = struct.pack('6I', CAP_CHOWN_AND_KILL, CAP_CHOWN_AND_KILL, 0, 0, 0, 0)
    call('capset', store(struct.pack('Ii', CAPABILITY_VERSION_3, 0)), kept)


def logs_in():
    """As a login does, and then as sudo does."""
    def as_another_user():
        announce('after_sudo')
        become(NOBODY)
        os.execv('/bin/sh', ['sh', '-c', 'echo > in-session'])
    put('/proc/self/loginuid', b'%d' % DAEMON)
    announce('session', int(get('/proc/self/sessionid')))
    join(child(as_another_user))


def outside_the_session():
    put('out-of-session', b'.')


def identities():
    play(drops_root, drops_capabilities, logs_in, outside_the_session)


def attributes():
    """Each file is changed by a process that has read `a`, and looked at by one that read `b`."""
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
        put(name, b'.')
    os.setxattr('removexattr', 'trusted.note', b'.')
    for name, change in changes.items():
        join(child(lambda: (get('a'), change(name))))
        join(child(lambda: (get('b'), os.stat(name), os.listxattr(name))))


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
        call('setns', first, NEWUTS)
    first = os.open('/proc/self/ns/uts', os.O_RDONLY)
    isolate(NEWUTS)
    join(child(enter))


def chroots():
    os.mkdir('jail')
    os.chroot('jail')


def loads_bpf():
    return_zero = struct.pack('B7xB7x', 0xb7, 0x95)
    program = struct.pack('IIPP', SOCKET_FILTER, 2, store(return_zero), store(b'GPL\0'))
    get('a')
    call('bpf', BPF_PROG_LOAD, program, len(program))


def listens():
    announce('port', socket.create_server(('127.0.0.1', 0)).getsockname()[1])


def sends_udp():
    one, other = [socket.socket(type=socket.SOCK_DGRAM) for _ in range(2)]
    other.bind(('127.0.0.1', 0))
    announce('udp_port', other.getsockname()[1])
    one.sendto(b'.', other.getsockname())


def takes_a_descriptor():
    call('pidfd_getfd', os.pidfd_open(os.getppid()), 1, 0)


def is_refused():
    def fails(error, act, *args):
        try:
            act(*args)
        except error:
            return
        raise AssertionError(f'{args} was allowed')
    for name in 'secret', 'no-program':
        os.close(os.open(name, os.O_CREAT, 0o600))
    deaf = socket.socket()
    deaf.bind(('127.0.0.1', 0))
    announce('closed_port', deaf.getsockname()[1])
    become(NOBODY)
    fails(PermissionError, os.open, 'secret', os.O_RDONLY)
    fails(PermissionError, os.execv, './no-program', ['no-program'])
    fails(ConnectionRefusedError, socket.socket().connect, deaf.getsockname())
    fails(FileNotFoundError, os.open, 'missing', os.O_RDONLY)
    fails(FileNotFoundError, os.execv, './missing', ['missing'])


def ends_badly():
    os.waitpid(child(lambda: (announce('exits_with_3'), os._exit(3))), 0)
    os.waitpid(child(lambda: (announce('is_killed'), signal.raise_signal(signal.SIGKILL))), 0)


def events():
    play(mounts, unshares, joins_a_namespace, chroots, loads_bpf, listens, sends_udp,
         takes_a_descriptor, is_refused, ends_badly)


def long_names():
    """A path of 4,095 bytes, the longest that a call can take, and one beyond that."""
    data = get('a')
    while 4095 - len(os.getcwd()) > 200:
        os.mkdir('d' * 100)
        os.chdir('d' * 100)
    room = 4095 - len(os.getcwd()) - 1
    put('w' * room, data)
    put('c' * (room + 50), data)
