"""UDP, in a network namespace of the group's own."""

import os
import select
import socket
import struct
from socket import AF_INET, AF_INET6

from lanes import after_sending, carry, case, port, token
from prelude import NEWNET, call, isolate, msghdr, peek, run, sockaddr, store

V4, V6 = '127.0.0.1', '::1'


def prepare():
    isolate(NEWNET)


def new_socket(host):
    return socket.socket(AF_INET6 if ':' in host else AF_INET, socket.SOCK_DGRAM)


def bound(host, number):
    end = new_socket(host)
    end.bind((host, number))
    return end


def connected_pair(host):
    one, other = bound(host, port(0)), bound(host, port(1))
    one.connect(other.getsockname())
    other.connect(one.getsockname())
    return one, other


def connected(host):
    one, other = connected_pair(host)
    carry(lambda: one.send(token()), lambda: other.recv(1))


def unconnected(local, to, receive=lambda end: end.recvfrom(1)[0]):
    end = bound(local, port())
    carry(lambda: new_socket(to).sendto(token(), (to, port())), lambda: receive(end))


def mmsghdrs(*headers):
    return store(b''.join(header + bytes(8) for header in headers))


@case
def connected_v4():
    connected(V4)


@case
def connected_v6():
    connected(V6)


@case
def unconnected_v4():
    unconnected(V4, V4)


@case
def unconnected_v6():
    unconnected(V6, V6)


@case
def wildcard_v4():
    unconnected('0.0.0.0', '127.0.0.9')


@case
def wildcard_v6():
    unconnected('::', V6)


@case
def v4_to_a_v6_wildcard():
    unconnected('::', V4)


@case
def recv_without_an_address():
    unconnected(V4, V4, lambda end: end.recv(1))


@case
def msg_peek():
    unconnected(V4, V4, lambda end: end.recv(1, socket.MSG_PEEK))


@case
def write_and_read():
    one, other = connected_pair(V4)
    carry(lambda: os.write(one.fileno(), token()), lambda: os.read(other.fileno(), 1))


@case
def sendmsg_and_recvmsg():
    end = bound(V6, port())
    carry(lambda: new_socket(V6).sendmsg([token()], [], 0, (V6, port())), lambda: end.recvmsg(1)[0])


@case
def sendto_past_the_connected_peer():
    one, other = new_socket(V4), bound(V4, port(1))
    one.connect((V4, port(0)))
    carry(lambda: one.sendto(token(), other.getsockname()), lambda: other.recv(1))


@case
def splice_to_a_socket():
    (one, other), (reader, writer) = connected_pair(V4), os.pipe()

    def receive():
        os.splice(reader, one.fileno(), 1)
        return other.recv(1)
    carry(lambda: os.write(writer, token()), receive)


def send_to_three(heard):
    ends, sender = [bound(V4, port(index)) for index in range(3)], new_socket(V4)

    def send():
        headers = [msghdr(store(token()), sockaddr(*end.getsockname())) for end in ends]
        assert call('sendmmsg', sender.fileno(), mmsghdrs(*headers), 3, 0) == 3
    carry(send, lambda: ends[heard].recv(1))


@case
def sendmmsg_first_destination():
    send_to_three(0)


@case
def sendmmsg_last_destination():
    send_to_three(2)


@case
def recvmmsg_second_message():
    end, early, data = bound(V4, port()), new_socket(V4), store(b'..')
    early.sendto(b'.', (V4, port()))

    def receive():
        headers = mmsghdrs(msghdr(data), msghdr(data + 1))
        assert call('recvmmsg', end.fileno(), headers, 2, 0, None) == 2
        return peek(data + 1)
    carry(lambda: new_socket(V4).sendto(token(), (V4, port())), receive)


@case
def across_a_veth_pair():
    def ip(*commands):
        run('sh', '-ec', 'PATH=$PATH:/usr/sbin:/sbin; ip ' + '; ip '.join(commands))

    isolate(NEWNET)
    far = os.open('/proc/self/ns/net', os.O_RDONLY)
    isolate(NEWNET)
    ip(f'link add near type veth peer name far netns /proc/{os.getpid()}/fd/{far}',
       'address add 192.0.2.1/24 dev near', 'link set near up')
    sender = new_socket(V4)
    call('setns', far, NEWNET)
    ip('address add 192.0.2.2/24 dev far', 'link set far up')
    end = bound('192.0.2.2', port())
    carry(lambda: sender.sendto(token(), end.getsockname()), lambda: end.recv(1))


@case
def addressed_by_an_earlier_call():
    end = bound(V4, port())

    def send():
        sender = new_socket(V4)
        sender.sendto(b'.', socket.MSG_MORE, (V4, port()))
        sender.send(token())
    carry(send, lambda: end.recv(2)[1:])


@case
def queued_before_the_receiver_connects():
    end, sender = bound('0.0.0.0', port(0)), bound(V4, port(1))

    def receive():
        end.connect(sender.getsockname())
        return end.recv(1)
    carry(lambda: sender.sendto(token(), ('127.0.0.2', port(0))), after_sending(receive))


@case
def tcp_zero_copy_receive():
    zero_copy_receive, data = 35, store(b'.')
    listener = socket.create_server((V4, port()))
    client, server = socket.create_connection((V4, port())), listener.accept()[0]

    def receive():
        select.select([server], [], [])
        request = store(struct.pack('24xQi28x', data, 1))
        call('getsockopt', server.fileno(), socket.IPPROTO_TCP, zero_copy_receive, request,
             store(struct.pack('I', 64)))
        return peek(data)
    carry(lambda: client.send(token()), receive)
