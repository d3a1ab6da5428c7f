"""Helpers that all scenarios share: raw system calls, memory, files and child processes.

Processes synchronize by creating and looking for directories, and by waiting for children. None of
these is a flow, so synchronizing adds nothing to a trace.
"""

import ctypes
import fcntl
import os
import signal
import socket
import struct
import sys
import time

AT_FDCWD = -100
AT_EMPTY_PATH = 0x1000
# The CLONE_NEW* flags, for `isolate`.
NEWNS = 0x20000
NEWUTS = 0x4000000
NEWIPC = 0x8000000
NEWPID = 0x20000000
NEWNET = 0x40000000
MS_BIND = 0x1000
MS_REC = 0x4000
MS_PRIVATE = 0x40000
MNT_DETACH = 2
PAGE = 4096
PR_SET_PDEATHSIG = 1
SIOCSIFFLAGS = 0x8914
IFF_UP = 1
# The x86-64 numbers of the calls that are made without a wrapper from the C library.
SYSCALLS = {
    'capset': 126, 'pivot_root': 155, 'io_setup': 206, 'io_getevents': 208, 'io_submit': 209,
    'bpf': 321, 'execveat': 322, 'io_uring_setup': 425, 'io_uring_enter': 426,
    'io_uring_register': 427, 'pidfd_getfd': 438,
}

libc = ctypes.CDLL(None, use_errno=True)
# These return pointers or longs, which the default return type would cut to 32 bits.
for function in libc.syscall, libc.mmap, libc.mremap, libc.shmat, libc.ptrace:
    function.restype = ctypes.c_long
allocations = []


def call(name, *args):
    """Calls the C library, or the kernel for a name in SYSCALLS, and raises on failure."""
    if name in SYSCALLS:
        args = (SYSCALLS[name], *args)
        name = 'syscall'
    args = [arg.encode() if isinstance(arg, str) else arg for arg in args]
    args = [ctypes.c_long(arg) if isinstance(arg, int) else arg for arg in args]
    result = getattr(libc, name)(*args)
    if result == -1:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def alloc(data):
    """Copies `data` to memory that is never freed, and returns its address.

    The address is page-aligned, as O_DIRECT requires.
    """
    allocations.append(ctypes.create_string_buffer(len(data) + PAGE))
    # The two negations make the division round up.
    address = -(-ctypes.addressof(allocations[-1]) // PAGE) * PAGE
    poke(address, data)
    return address


def poke(address, data):
    ctypes.memmove(address, data, len(data))


def peek(address, size=1):
    return ctypes.string_at(address, size)


def iovec(address, size=1):
    return struct.pack('PN', address, size)


def sockaddr(host, port):
    return struct.pack('H', socket.AF_INET) + struct.pack('!H4s8x', port, socket.inet_aton(host))


def msghdr(address, destination=b''):
    """Returns a struct msghdr for the one byte at `address`."""
    name = alloc(destination) if destination else 0
    return struct.pack('PIPNPNi4x', name, len(destination), alloc(iovec(address)), 1, 0, 0, 0)


def read_file(name):
    with open(name, 'rb') as file:
        return file.read()


def append_file(name, data):
    with open(name, 'ab') as file:
        file.write(data)


def new_file(name, data=b''):
    """Creates a file with `data`, and returns a descriptor for reading and writing."""
    append_file(name, data)
    return os.open(name, os.O_RDWR)


def spawn(action, *args):
    """Forks a process that runs `action`, and returns its pid.

    The process is killed when its parent ends, or after two minutes.
    """
    pid = os.fork()
    if pid:
        return pid
    try:
        signal.alarm(120)
        call('prctl', PR_SET_PDEATHSIG, signal.SIGKILL)
        action(*args)
    except BaseException:
        print(f'in {os.getcwd()}:', file=sys.stderr)
        sys.excepthook(*sys.exc_info())
        os._exit(1)
    os._exit(0)


def join(*pids):
    """Waits for child processes, and fails unless they succeed. A pid of -1 is any child."""
    for pid in pids:
        status = os.waitpid(pid, 0)[1]
        assert status == 0, f'a child ended with status {status:#x}'


def run_parallel(*actions):
    """Runs each action in its own process, and fails as soon as one of them fails.

    The caller must have no other children.
    """
    for action in actions:
        spawn(action)
    for _ in actions:
        join(-1)


def run(*argv):
    join(spawn(os.execvp, argv[0], argv))


def copy(source, destination):
    """Appends one file to another in a child process, so that no data flows into the caller."""
    join(spawn(lambda: append_file(destination, read_file(source))))


def wait_until(condition):
    """Polls `condition` until it returns a true value, and returns that value."""
    while not (found := condition()):
        time.sleep(0.005)
    return found


def mark_step(step):
    """Marks a step as reached, which releases the processes that wait in `await_step`."""
    os.mkdir(f'step-{step}')


def await_step(step):
    wait_until(lambda: os.path.exists(f'step-{step}'))


def announce(name, number=None):
    """Publishes a number for other processes and the test. By default it is the caller's pid."""
    os.mkdir(f'{name}={os.getpid() if number is None else number}')


def await_announced(name):
    """Waits until a number is announced under `name`, and returns it."""
    entries = wait_until(lambda: [entry for entry in os.listdir() if entry.startswith(name + '=')])
    return int(entries[0].split('=')[1])


def isolate(namespaces):
    """Enters new namespaces. Mounts are made private, and the loopback interface is brought up."""
    call('unshare', namespaces)
    if namespaces & NEWNS:
        call('mount', None, '/', None, MS_REC | MS_PRIVATE, None)
    if namespaces & NEWNET:
        with socket.socket() as control:
            fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack('16sH22x', b'lo', IFF_UP))


def enter_cgroup(directory, pid=0):
    append_file(f'{directory}/cgroup.procs', b'%d' % pid)


def mount_btrfs(directory):
    """Mounts a new btrfs in a new mount namespace, with which its loop device goes away."""
    isolate(NEWNS)
    os.mkdir(directory)
    os.ftruncate(new_file('btrfs.img'), 64 << 20)
    run('sh', '-c', 'PATH=$PATH:/usr/sbin:/sbin; mkfs.btrfs -q --mixed btrfs.img >/dev/null')
    run('mount', '-t', 'btrfs', '-o', 'loop', 'btrfs.img', directory)
