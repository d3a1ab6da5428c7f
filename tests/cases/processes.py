"""Flow cases in which one process reaches into another: its memory, descriptors and signals.

See lanes.py for how a case runs.

In each case, `transfer(send, receive)` runs its functions in two processes. `token()` reads the
byte to send from a source file, to which the received byte must then be traced. In a `not_` case
the byte must not arrive.
"""

import os
import signal
import struct

from lanes import NOTHING, after_sending, case, token, transfer
from prelude import alloc, await_announced, call, iovec, peek, poke, spawn, wait_until

PTRACE_PEEKDATA = 2
PTRACE_POKEDATA = 5
PTRACE_ATTACH = 16
PTRACE_DETACH = 17


def transfer_by_reading_memory(read):
    """Has the receiver call `read(pid, address)` on the sender's memory.

    The fork leaves the word at the same address in both processes.
    """
    word = alloc(bytes(8))
    transfer(lambda: poke(word, token()),
             after_sending(lambda: read(await_announced('sender'), word)))


def transfer_by_writing_memory(write):
    """Has the sender call `write(pid, address)` on the receiver's memory."""
    word = alloc(bytes(8))
    transfer(lambda: write(await_announced('receiver'), word), after_sending(lambda: peek(word)))


def attach(pid):
    call('ptrace', PTRACE_ATTACH, pid, 0, 0)
    os.waitpid(pid, 0)


@case
def process_vm_readv():
    def read(pid, word):
        call('process_vm_readv', pid, iovec(word), 1, iovec(word), 1, 0)
        return peek(word)
    transfer_by_reading_memory(read)


@case
def process_vm_writev():
    def write(pid, word):
        call('process_vm_writev', pid, iovec(alloc(token())), 1, iovec(word), 1, 0)
    transfer_by_writing_memory(write)


@case
def proc_mem_read():
    transfer_by_reading_memory(
        lambda pid, word: os.pread(os.open(f'/proc/{pid}/mem', os.O_RDONLY), 1, word))


@case
def proc_mem_write():
    def write(pid, word):
        os.pwrite(os.open(f'/proc/{pid}/task/{pid}/mem', os.O_WRONLY), token(), word)
    transfer_by_writing_memory(write)


@case
def ptrace_peek():
    def read(pid, word):
        attach(pid)
        value = call('ptrace', PTRACE_PEEKDATA, pid, word, 0)
        call('ptrace', PTRACE_DETACH, pid, 0, 0)
        return bytes([value])
    transfer_by_reading_memory(read)


@case
def ptrace_poke():
    def write(pid, word):
        attach(pid)
        call('ptrace', PTRACE_POKEDATA, pid, word, ord(token()))
        call('ptrace', PTRACE_DETACH, pid, 0, 0)
    transfer_by_writing_memory(write)


@case
def pidfd_getfd():
    pipe_fd = 100

    def send():
        reader, writer = os.pipe()
        os.dup2(reader, pipe_fd)
        os.write(writer, token())

    def receive():
        return os.read(call('pidfd_getfd', os.pidfd_open(await_announced('sender')), pipe_fd, 0), 1)
    transfer(send, after_sending(receive))


@case
def sigqueue_value():
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    signal_set = struct.pack('Q120x', 1 << signal.SIGUSR1 - 1)
    info = alloc(bytes(128))

    def receive():
        call('sigwaitinfo', signal_set, info)
        # The signal's value is at this offset in a siginfo_t.
        return peek(info + 24)
    transfer(lambda: call('sigqueue', await_announced('receiver'), signal.SIGUSR1, ord(token())),
             receive)


def transfer_by_signal_number(send):
    """Encodes the token as a signal's number. The receiver handles one signal for each token."""
    numbers = {b'a': signal.SIGRTMIN, b'b': signal.SIGRTMIN + 1}
    received = []
    for letter, number in numbers.items():
        signal.signal(number, lambda *_, letter=letter: received.append(letter))
    transfer(lambda: send(await_announced('receiver'), numbers[token()]),
             lambda: wait_until(lambda: received)[0])


@case
def kill():
    transfer_by_signal_number(os.kill)


@case
def tgkill():
    transfer_by_signal_number(lambda pid, number: call('tgkill', pid, pid, number))


@case
def pidfd_send_signal():
    transfer_by_signal_number(
        lambda pid, number: signal.pidfd_send_signal(os.pidfd_open(pid), number))


@case
def not_through_signal_zero():
    transfer(lambda: token() and os.kill(await_announced('receiver'), 0),
             after_sending(lambda: NOTHING))


@case
def not_through_sigchld():
    def receive():
        signal.signal(signal.SIGCHLD, lambda *_: None)
        os.waitpid(spawn(token), 0)
        return NOTHING
    transfer(receive=receive)
