"""Unix sockets, pipes and terminals."""

import fcntl
import os
import socket
import termios
import tty
from socket import AF_UNIX, SOCK_DGRAM, SOCK_SEQPACKET, SOCK_STREAM

from lanes import NOTHING, after_sending, carry, case, source, token
from prelude import call, child, get, iovec, join, peek, put, store


def abstract_name():
    return f'\0backtrail-test-{os.getpid()}'


def datagram(name, to):
    end = socket.socket(AF_UNIX, SOCK_DGRAM)
    end.bind(name)
    carry(lambda: socket.socket(AF_UNIX, SOCK_DGRAM).sendto(token(), to), lambda: end.recv(1))


def pair(kind):
    one, other = socket.socketpair(AF_UNIX, kind)
    carry(lambda: one.send(token()), lambda: other.recv(1))


def connection(kind, name):
    listener, client = socket.socket(AF_UNIX, kind), socket.socket(AF_UNIX, kind)
    listener.bind(name)
    listener.listen()
    client.connect(name)
    carry(lambda: client.send(token()), after_sending(lambda: listener.accept()[0].recv(1)))


@case
def datagram_to_a_path():
    datagram('socket', 'socket')


@case
def datagram_through_a_symlink():
    os.symlink('socket', 'link')
    datagram('socket', 'link')


@case
def datagram_to_an_abstract_name():
    datagram(abstract_name(), abstract_name())


@case
def datagram_connected():
    end, client = socket.socket(AF_UNIX, SOCK_DGRAM), socket.socket(AF_UNIX, SOCK_DGRAM)
    end.bind('socket')
    client.connect('socket')
    carry(lambda: os.write(client.fileno(), token()), lambda: os.read(end.fileno(), 1))


@case
def datagram_from_a_closed_socket():
    end = socket.socket(AF_UNIX, SOCK_DGRAM)
    end.bind('socket')

    def send():
        with socket.socket(AF_UNIX, SOCK_DGRAM) as client:
            client.sendto(token(), 'socket')
    carry(send, after_sending(lambda: end.recv(1)))


@case
def datagram_pair():
    pair(SOCK_DGRAM)


@case
def seqpacket_pair():
    pair(SOCK_SEQPACKET)


@case
def stream_pair():
    pair(SOCK_STREAM)


@case
def seqpacket_to_a_path():
    connection(SOCK_SEQPACKET, 'socket')


@case
def seqpacket_to_an_abstract_name():
    connection(SOCK_SEQPACKET, abstract_name())


@case
def stream_to_an_abstract_name():
    connection(SOCK_STREAM, abstract_name())


@case
def scm_rights():
    """The descriptor goes against the token, so passing it is not the flow that is found."""
    one, other = socket.socketpair()

    def send():
        writer = socket.recv_fds(one, 1, 1)[1][0]
        os.write(writer, token())

    def receive():
        reader, writer = os.pipe()
        socket.send_fds(other, [b'.'], [writer])
        return os.read(reader, 1)
    carry(send, receive)


@case
def fifo():
    os.mkfifo('fifo')
    carry(lambda: put('fifo', token()), lambda: get('fifo'))


@case
def tee():
    (first, writer), (reader, second) = os.pipe(), os.pipe()

    def receive():
        join(child(call, 'tee', first, second, 1, 0))
        return os.read(reader, 1)
    carry(lambda: os.write(writer, token()), receive)


@case
def vmsplice_to_a_pipe():
    reader, writer = os.pipe()
    carry(lambda: call('vmsplice', writer, iovec(store(token())), 1, 0), lambda: os.read(reader, 1))


@case
def vmsplice_from_a_pipe():
    (reader, writer), data = os.pipe(), store(b'.')

    def receive():
        call('vmsplice', reader, iovec(data), 1, 0)
        return peek(data)
    carry(lambda: os.write(writer, token()), receive)


def raw_terminal():
    master, slave = os.openpty()
    tty.setraw(slave)
    return master, slave


def open_as_dev_tty(slave):
    os.setsid()
    fcntl.ioctl(slave, termios.TIOCSCTTY, 0)
    return os.open('/dev/tty', os.O_RDWR)


@case
def terminal_master_to_slave():
    master, slave = raw_terminal()
    carry(lambda: os.write(master, token()), lambda: os.read(slave, 1))


@case
def terminal_slave_to_master():
    master, slave = raw_terminal()
    carry(lambda: os.write(slave, token()), lambda: os.read(master, 1))


@case
def terminal_echo():
    master, _slave = os.openpty()
    carry(lambda: os.write(master, token()), lambda: os.read(master, 1))


@case
def write_to_dev_tty():
    master, slave = raw_terminal()
    carry(lambda: os.write(open_as_dev_tty(slave), token()), lambda: os.read(master, 1))


@case
def read_from_dev_tty():
    master, slave = raw_terminal()
    carry(lambda: os.write(master, token()), lambda: os.read(open_as_dev_tty(slave), 1))


@case
def not_from_terminal_output_to_input():
    master, slave = raw_terminal()

    def receive():
        os.write(master, NOTHING)
        return os.read(slave, 1)
    carry(lambda: os.write(slave, token()), after_sending(receive))


@case
def echo_of_a_copy():
    master, _slave = os.openpty()
    carry(lambda: os.sendfile(master, os.open(source(), os.O_RDONLY), 0, 1),
          lambda: os.read(master, 1))
