"""What every scenario is built from.

Processes keep in step by making and looking for folders and by waiting for children, because
none of these is a flow.
"""

import ctypes
import fcntl
import os
import signal
import socket
import struct
import sys
import time

AT_FDCWD, AT_EMPTY_PATH = -100, 0x1000
NEWNS, NEWUTS, NEWIPC, NEWPID, NEWNET = 0x20000, 0x4000000, 0x8000000, 0x20000000, 0x40000000
MS_BIND, MS_REC, MS_PRIVATE, MNT_DETACH = 0x1000, 0x4000, 0x40000, 2
PAGE = 4096
PR_SET_PDEATHSIG = 1
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
SYSCALLS = {
    'capset': 126, 'pivot_root': 155, 'io_setup': 206, 'io_getevents': 208, 'io_submit': 209,
    'bpf': 321, 'execveat': 322, 'io_uring_setup': 425, 'io_uring_enter': 426,
    'io_uring_register': 427, 'pidfd_getfd': 438,
}

libc = ctypes.CDLL(None, use_errno=True)
for wide in libc.syscall, libc.mmap, libc.mremap, libc.shmat, libc.ptrace:
    wide.restype = ctypes.c_long
buffers = []


def call(name, *args):
    """Calls the C library, or the kernel for a name in SYSCALLS, and raises on failure."""
    if name in SYSCALLS:
        name, args = 'syscall', (SYSCALLS[name], *args)
    args = [arg.encode() if isinstance(arg, str) else arg for arg in args]
    args = [ctypes.c_long(arg) if isinstance(arg, int) else arg for arg in args]
    result = getattr(libc, name)(*args)
    if result == -1:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def store(data):
    """The address of a copy of `data` that is never freed. It is page-aligned, for O_DIRECT."""
    buffers.append(ctypes.create_string_buffer(len(data) + PAGE))
    address = -(-ctypes.addressof(buffers[-1]) // PAGE) * PAGE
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


def msghdr(address, to=b''):
    """For the one byte at `address`."""
    name = store(to) if to else 0
    return struct.pack('PIPNPNi4x', name, len(to), store(iovec(address)), 1, 0, 0, 0)


def get(name):
    with open(name, 'rb') as file:
        return file.read()


def put(name, data):
    with open(name, 'ab') as file:
        file.write(data)


def new_file(name, data=b''):
    put(name, data)
    return os.open(name, os.O_RDWR)


def child(act, *args):
    """Runs `act` in a process that ends with its parent, or after two minutes."""
    pid = os.fork()
    if pid:
        return pid
    try:
        signal.alarm(120)
        call('prctl', PR_SET_PDEATHSIG, signal.SIGKILL)
        act(*args)
    except BaseException:
        print(f'in {os.getcwd()}:', file=sys.stderr)
        sys.excepthook(*sys.exc_info())
        os._exit(1)
    os._exit(0)


def join(*pids):
    for pid in pids:
        status = os.waitpid(pid, 0)[1]
        assert status == 0, f'a child ended with status {status:#x}'


def together(*acts):
    """Runs each in a process, and fails as soon as one does. There must be no other children."""
    join(*[child(act) and -1 for act in acts])


def run(*argv):
    join(child(os.execvp, argv[0], argv))


def copy(source, sink):
    """In a process of its own, so that the caller takes nothing in."""
    join(child(lambda: put(sink, get(source))))


def wait_until(find):
    while not (found := find()):
        time.sleep(0.005)
    return found


def reach(step):
    os.mkdir(f'step-{step}')


def await_(step):
    wait_until(lambda: os.path.exists(f'step-{step}'))


def announce(name, number=None):
    """Tells other processes, and the test, a number: by default the caller's pid."""
    os.mkdir(f'{name}={os.getpid() if number is None else number}')


def announced(name):
    entries = wait_until(lambda: [entry for entry in os.listdir() if entry.startswith(name + '=')])
    return int(entries[0].split('=')[1])


def isolate(namespaces):
    call('unshare', namespaces)
    if namespaces & NEWNS:
        call('mount', None, '/', None, MS_REC | MS_PRIVATE, None)
    if namespaces & NEWNET:
        with socket.socket() as control:
            fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack('16sH22x', b'lo', IFF_UP))


def enter_cgroup(folder, pid=0):
    put(f'{folder}/cgroup.procs', b'%d' % pid)


def mount_btrfs(folder):
    """The loop device goes away with the caller's new mount namespace."""
    isolate(NEWNS)
    os.mkdir(folder)
    os.ftruncate(new_file('btrfs.img'), 64 << 20)
    run('sh', '-c', 'PATH=$PATH:/usr/sbin:/sbin; mkfs.btrfs -q --mixed btrfs.img >/dev/null')
    run('mount', '-t', 'btrfs', '-o', 'loop', 'btrfs.img', folder)
