"""One process reaching into another: its memory, descriptors and signals."""

import os
import signal
import struct

from lanes import NOTHING, after_sending, carry, case, token
from prelude import announced, call, child, iovec, peek, poke, store, wait_until

PTRACE_PEEKDATA, PTRACE_POKEDATA, PTRACE_ATTACH, PTRACE_DETACH = 2, 5, 16, 17


def take_from_memory(take):
    """A fork leaves the word at the same address in both processes."""
    word = store(bytes(8))
    carry(lambda: poke(word, token()), after_sending(lambda: take(announced('sender'), word)))


def give_to_memory(give):
    word = store(bytes(8))
    carry(lambda: give(announced('receiver'), word), after_sending(lambda: peek(word)))


def attach(pid):
    call('ptrace', PTRACE_ATTACH, pid, 0, 0)
    os.waitpid(pid, 0)


@case
def process_vm_readv():
    def take(pid, word):
        call('process_vm_readv', pid, iovec(word), 1, iovec(word), 1, 0)
        return peek(word)
    take_from_memory(take)


@case
def process_vm_writev():
    def give(pid, word):
        call('process_vm_writev', pid, iovec(store(token())), 1, iovec(word), 1, 0)
    give_to_memory(give)


@case
def proc_mem_read():
    take_from_memory(lambda pid, word: os.pread(os.open(f'/proc/{pid}/mem', os.O_RDONLY), 1, word))


@case
def proc_mem_write():
    def give(pid, word):
        os.pwrite(os.open(f'/proc/{pid}/task/{pid}/mem', os.O_WRONLY), token(), word)
    give_to_memory(give)


@case
def ptrace_peek():
    def take(pid, word):
        attach(pid)
        value = call('ptrace', PTRACE_PEEKDATA, pid, word, 0)
        call('ptrace', PTRACE_DETACH, pid, 0, 0)
        return bytes([value])
    take_from_memory(take)


@case
def ptrace_poke():
    def give(pid, word):
        attach(pid)
        call('ptrace', PTRACE_POKEDATA, pid, word, ord(token()))
        call('ptrace', PTRACE_DETACH, pid, 0, 0)
    give_to_memory(give)


@case
def pidfd_getfd():
    agreed = 100

    def send():
        reader, writer = os.pipe()
        os.dup2(reader, agreed)
        os.write(writer, token())

    def receive():
        return os.read(call('pidfd_getfd', os.pidfd_open(announced('sender')), agreed, 0), 1)
    carry(send, after_sending(receive))


@case
def sigqueue_value():
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    wanted, info = struct.pack('Q120x', 1 << signal.SIGUSR1 - 1), store(bytes(128))

    def receive():
        call('sigwaitinfo', wanted, info)
        return peek(info + 24)
    carry(lambda: call('sigqueue', announced('receiver'), signal.SIGUSR1, ord(token())), receive)


def as_a_signal_number(send):
    """The receiver handles one real-time signal for each letter."""
    numbers, heard = {b'a': signal.SIGRTMIN, b'b': signal.SIGRTMIN + 1}, []
    for letter, number in numbers.items():
        signal.signal(number, lambda *_, letter=letter: heard.append(letter))
    carry(lambda: send(announced('receiver'), numbers[token()]),
          lambda: wait_until(lambda: heard)[0])


@case
def kill():
    as_a_signal_number(os.kill)


@case
def tgkill():
    as_a_signal_number(lambda pid, number: call('tgkill', pid, pid, number))


@case
def pidfd_send_signal():
    as_a_signal_number(lambda pid, number: signal.pidfd_send_signal(os.pidfd_open(pid), number))


@case
def not_through_signal_zero():
    carry(lambda: token() and os.kill(announced('receiver'), 0), after_sending(lambda: NOTHING))


@case
def not_through_sigchld():
    def receive():
        signal.signal(signal.SIGCHLD, lambda *_: None)
        os.waitpid(child(token), 0)
        return NOTHING
    carry(receive=receive)
