"""Flow cases for Unix sockets, pipes and terminals. See lanes.py.

In each case, `transfer(send, receive)` runs its functions in two processes. `token()` reads the
byte to send from a source file, to which the received byte must then be traced. In a `not_` case
the byte must not arrive.
"""

import fcntl
import os
import socket
import termios
import tty
from socket import AF_UNIX, SOCK_DGRAM, SOCK_SEQPACKET, SOCK_STREAM

from lanes import NOTHING, after_sending, case, source, token, transfer
from prelude import alloc, append_file, call, iovec, join, peek, read_file, spawn


def abstract_name():
    return f'\0backtrail-test-{os.getpid()}'


def transfer_by_datagram(name, destination):
    receiver = socket.socket(AF_UNIX, SOCK_DGRAM)
    receiver.bind(name)
    transfer(lambda: socket.socket(AF_UNIX, SOCK_DGRAM).sendto(token(), destination),
             lambda: receiver.recv(1))


def transfer_by_socketpair(kind):
    sender, receiver = socket.socketpair(AF_UNIX, kind)
    transfer(lambda: sender.send(token()), lambda: receiver.recv(1))


def transfer_by_connection(kind, name):
    listener = socket.socket(AF_UNIX, kind)
    client = socket.socket(AF_UNIX, kind)
    listener.bind(name)
    listener.listen()
    client.connect(name)
    transfer(lambda: client.send(token()), after_sending(lambda: listener.accept()[0].recv(1)))


@case
def datagram_to_a_path():
    transfer_by_datagram('socket', 'socket')


@case
def datagram_through_a_symlink():
    os.symlink('socket', 'link')
    transfer_by_datagram('socket', 'link')


@case
def datagram_to_an_abstract_name():
    transfer_by_datagram(abstract_name(), abstract_name())


@case
def datagram_connected():
    receiver = socket.socket(AF_UNIX, SOCK_DGRAM)
    client = socket.socket(AF_UNIX, SOCK_DGRAM)
    receiver.bind('socket')
    client.connect('socket')
    transfer(lambda: os.write(client.fileno(), token()), lambda: os.read(receiver.fileno(), 1))


@case
def datagram_from_a_closed_socket():
    receiver = socket.socket(AF_UNIX, SOCK_DGRAM)
    receiver.bind('socket')

    def send():
        with socket.socket(AF_UNIX, SOCK_DGRAM) as client:
            client.sendto(token(), 'socket')
    transfer(send, after_sending(lambda: receiver.recv(1)))


@case
def datagram_pair():
    transfer_by_socketpair(SOCK_DGRAM)


@case
def seqpacket_pair():
    transfer_by_socketpair(SOCK_SEQPACKET)


@case
def stream_pair():
    transfer_by_socketpair(SOCK_STREAM)


@case
def seqpacket_to_a_path():
    transfer_by_connection(SOCK_SEQPACKET, 'socket')


@case
def seqpacket_to_an_abstract_name():
    transfer_by_connection(SOCK_SEQPACKET, abstract_name())


@case
def stream_to_an_abstract_name():
    transfer_by_connection(SOCK_STREAM, abstract_name())


@case
def scm_rights():
    """Passes the descriptor from receiver to sender, so that this cannot be the flow found."""
    sender, receiver = socket.socketpair()

    def send():
        writer = socket.recv_fds(sender, 1, 1)[1][0]
        os.write(writer, token())

    def receive():
        reader, writer = os.pipe()
        socket.send_fds(receiver, [b'.'], [writer])
        return os.read(reader, 1)
    transfer(send, receive)


@case
def fifo():
    os.mkfifo('fifo')
    transfer(lambda: append_file('fifo', token()), lambda: read_file('fifo'))


@case
def tee():
    first, writer = os.pipe()
    reader, second = os.pipe()

    def receive():
        join(spawn(call, 'tee', first, second, 1, 0))
        return os.read(reader, 1)
    transfer(lambda: os.write(writer, token()), receive)


@case
def vmsplice_to_a_pipe():
    reader, writer = os.pipe()
    transfer(lambda: call('vmsplice', writer, iovec(alloc(token())), 1, 0),
             lambda: os.read(reader, 1))


@case
def vmsplice_from_a_pipe():
    reader, writer = os.pipe()
    data = alloc(b'.')

    def receive():
        call('vmsplice', reader, iovec(data), 1, 0)
        return peek(data)
    transfer(lambda: os.write(writer, token()), receive)


def raw_terminal():
    master, slave = os.openpty()
    tty.setraw(slave)
    return master, slave


def open_as_dev_tty(slave):
    """Makes `slave` the controlling terminal of a new session, and opens it as /dev/tty."""
    os.setsid()
    fcntl.ioctl(slave, termios.TIOCSCTTY, 0)
    return os.open('/dev/tty', os.O_RDWR)


@case
def terminal_master_to_slave():
    master, slave = raw_terminal()
    transfer(lambda: os.write(master, token()), lambda: os.read(slave, 1))


@case
def terminal_slave_to_master():
    master, slave = raw_terminal()
    transfer(lambda: os.write(slave, token()), lambda: os.read(master, 1))


@case
def terminal_echo():
    master, _slave = os.openpty()
    transfer(lambda: os.write(master, token()), lambda: os.read(master, 1))


@case
def write_to_dev_tty():
    master, slave = raw_terminal()
    transfer(lambda: os.write(open_as_dev_tty(slave), token()), lambda: os.read(master, 1))


@case
def read_from_dev_tty():
    master, slave = raw_terminal()
    transfer(lambda: os.write(master, token()), lambda: os.read(open_as_dev_tty(slave), 1))


@case
def not_from_terminal_output_to_input():
    master, slave = raw_terminal()

    def receive():
        os.write(master, NOTHING)
        return os.read(slave, 1)
    transfer(lambda: os.write(slave, token()), after_sending(receive))


@case
def echo_of_a_copy():
    master, _slave = os.openpty()
    transfer(lambda: os.sendfile(master, os.open(source(), os.O_RDONLY), 0, 1),
             lambda: os.read(master, 1))
