"""Flow cases for i386 system calls, made by a 32-bit program and by `int 0x80` in a 64-bit one.

Both programs are builds of int80.c. See lanes.py for how a case runs.

Each case sends the one byte of a source file to the file `out`, whose trace must lead back to it.
The programs are two directories above the one in which a case runs.
"""

import os
import socket

from lanes import after_sending, case, port, source, transfer
from prelude import NEWIPC, NEWNET, PAGE, call, isolate, new_file, run

IPC_PRIVATE = 0


def prepare():
    isolate(NEWIPC | NEWNET)


def case_for_each_abi(function):
    """Registers the cases NAME_32 and NAME_64, one for each build of int80.c."""
    for bits in 32, 64:
        def run_case(program=f'../../int80-{bits}'):
            function(program)
        run_case.__name__ = f'{function.__name__}_{bits}'
        case(run_case)


def transfer_by_handle(program, method, sending_handle, receiving_handle):
    """Runs `program` to send and then to receive. A handle is a descriptor or an IPC id."""
    transfer(lambda: run(program, method, str(sending_handle), source()),
             after_sending(lambda: run(program, method, str(receiving_handle))))


def transfer_by_descriptors(program, method, reader, writer):
    os.set_inheritable(reader, True)
    os.set_inheritable(writer, True)
    transfer_by_handle(program, method, writer, reader)


def transfer_by_udp(program, method):
    """Runs `program` to send a datagram through the socket that is its standard input."""
    sender, receiver = [socket.socket(type=socket.SOCK_DGRAM) for _ in range(2)]
    receiver.bind(('127.0.0.1', port()))
    os.dup2(sender.fileno(), 0)
    transfer(lambda: run(program, method, str(port()), source()), lambda: receiver.recv(1))


@case_for_each_abi
def write_and_read(program):
    transfer_by_descriptors(program, 'plain', *os.pipe())


@case_for_each_abi
def writev_and_readv(program):
    transfer_by_descriptors(program, 'vector', *os.pipe())


@case_for_each_abi
def socketcall_send_and_recv(program):
    sender, receiver = socket.socketpair()
    transfer_by_descriptors(program, 'socketcall', sender.fileno(), receiver.fileno())


@case_for_each_abi
def socketcall_sendto(program):
    transfer_by_udp(program, 'sendto')


@case_for_each_abi
def sendmsg(program):
    transfer_by_udp(program, 'sendmsg')


@case_for_each_abi
def ipc_message(program):
    queue = call('msgget', IPC_PRIVATE, 0o600)
    transfer_by_handle(program, 'message', queue, queue)


@case_for_each_abi
def ipc_shared_memory(program):
    segment = call('shmget', IPC_PRIVATE, PAGE, 0o600)
    transfer_by_handle(program, 'shmat', segment, segment)


@case_for_each_abi
def mmap2(program):
    file = new_file('file', b'.')
    transfer_by_descriptors(program, 'mmap2', file, file)


@case_for_each_abi
def old_mmap(program):
    file = new_file('file', b'.')
    transfer_by_descriptors(program, 'old_mmap', file, file)
