"""i386 system calls, from a 32-bit program and by `int 0x80` from a 64-bit one."""

import os
import socket

from lanes import after_sending, carry, case, port, source
from prelude import NEWIPC, NEWNET, PAGE, call, isolate, new_file, run

IPC_PRIVATE = 0


def prepare():
    isolate(NEWIPC | NEWNET)


def in_both_sizes(function):
    """Makes a case for each build of int80.c."""
    for bits in 32, 64:
        def sized(program=f'../../int80-{bits}'):
            function(program)
        sized.__name__ = f'{function.__name__}_{bits}'
        case(sized)


def through(program, way, sending_handle, receiving_handle):
    carry(lambda: run(program, way, str(sending_handle), source()),
          after_sending(lambda: run(program, way, str(receiving_handle))))


def through_descriptors(program, way, reader, writer):
    os.set_inheritable(reader, True)
    os.set_inheritable(writer, True)
    through(program, way, writer, reader)


def to_a_udp_port(program, way):
    one, other = [socket.socket(type=socket.SOCK_DGRAM) for _ in range(2)]
    other.bind(('127.0.0.1', port()))
    os.dup2(one.fileno(), 0)
    carry(lambda: run(program, way, str(port()), source()), lambda: other.recv(1))


@in_both_sizes
def write_and_read(program):
    through_descriptors(program, 'plain', *os.pipe())


@in_both_sizes
def writev_and_readv(program):
    through_descriptors(program, 'vector', *os.pipe())


@in_both_sizes
def socketcall_send_and_recv(program):
    one, other = socket.socketpair()
    through_descriptors(program, 'socketcall', one.fileno(), other.fileno())


@in_both_sizes
def socketcall_sendto(program):
    to_a_udp_port(program, 'sendto')


@in_both_sizes
def sendmsg(program):
    to_a_udp_port(program, 'sendmsg')


@in_both_sizes
def ipc_message(program):
    queue = call('msgget', IPC_PRIVATE, 0o600)
    through(program, 'message', queue, queue)


@in_both_sizes
def ipc_shared_memory(program):
    segment = call('shmget', IPC_PRIVATE, PAGE, 0o600)
    through(program, 'shmat', segment, segment)


@in_both_sizes
def mmap2(program):
    file = new_file('file', b'.')
    through_descriptors(program, 'mmap2', file, file)


@in_both_sizes
def old_mmap(program):
    file = new_file('file', b'.')
    through_descriptors(program, 'old_mmap', file, file)
