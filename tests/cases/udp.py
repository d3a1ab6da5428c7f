"""Flow cases for UDP, which run in a network namespace of their own. See lanes.py.

In each case, `transfer(send, receive)` runs its functions in two processes. `token()` reads the
byte to send from a source file, to which the received byte must then be traced.
"""

import os
import select
import socket
import struct
from socket import AF_INET, AF_INET6

from lanes import after_sending, case, port, token, transfer
from prelude import NEWNET, alloc, call, isolate, msghdr, peek, run, sockaddr

V4 = '127.0.0.1'
V6 = '::1'


def prepare():
    isolate(NEWNET)


def new_socket(host):
    return socket.socket(AF_INET6 if ':' in host else AF_INET, socket.SOCK_DGRAM)


def bound_socket(host, number):
    udp_socket = new_socket(host)
    udp_socket.bind((host, number))
    return udp_socket


def connected_pair(host):
    sender = bound_socket(host, port(0))
    receiver = bound_socket(host, port(1))
    sender.connect(receiver.getsockname())
    receiver.connect(sender.getsockname())
    return sender, receiver


def transfer_connected(host):
    sender, receiver = connected_pair(host)
    transfer(lambda: sender.send(token()), lambda: receiver.recv(1))


def transfer_unconnected(local, destination, receive=lambda receiver: receiver.recvfrom(1)[0]):
    receiver = bound_socket(local, port())
    transfer(lambda: new_socket(destination).sendto(token(), (destination, port())),
             lambda: receive(receiver))


def mmsghdrs(*headers):
    """Returns the address of an array of struct mmsghdr, made from these struct msghdr."""
    return alloc(b''.join(header + bytes(8) for header in headers))


@case
def connected_v4():
    transfer_connected(V4)


@case
def connected_v6():
    transfer_connected(V6)


@case
def unconnected_v4():
    transfer_unconnected(V4, V4)


@case
def unconnected_v6():
    transfer_unconnected(V6, V6)


@case
def wildcard_v4():
    transfer_unconnected('0.0.0.0', '127.0.0.9')


@case
def wildcard_v6():
    transfer_unconnected('::', V6)


@case
def v4_to_a_v6_wildcard():
    transfer_unconnected('::', V4)


@case
def recv_without_an_address():
    transfer_unconnected(V4, V4, lambda receiver: receiver.recv(1))


@case
def msg_peek():
    transfer_unconnected(V4, V4, lambda receiver: receiver.recv(1, socket.MSG_PEEK))


@case
def write_and_read():
    sender, receiver = connected_pair(V4)
    transfer(lambda: os.write(sender.fileno(), token()), lambda: os.read(receiver.fileno(), 1))


@case
def sendmsg_and_recvmsg():
    receiver = bound_socket(V6, port())
    transfer(lambda: new_socket(V6).sendmsg([token()], [], 0, (V6, port())),
             lambda: receiver.recvmsg(1)[0])


@case
def sendto_past_the_connected_peer():
    sender = new_socket(V4)
    receiver = bound_socket(V4, port(1))
    sender.connect((V4, port(0)))
    transfer(lambda: sender.sendto(token(), receiver.getsockname()), lambda: receiver.recv(1))


@case
def splice_to_a_socket():
    sender, receiver = connected_pair(V4)
    reader, writer = os.pipe()

    def receive():
        os.splice(reader, sender.fileno(), 1)
        return receiver.recv(1)
    transfer(lambda: os.write(writer, token()), receive)


def send_to_three(receiver_index):
    """Sends the token to three ports with one sendmmsg, and receives it on one of them."""
    receivers = [bound_socket(V4, port(index)) for index in range(3)]
    sender = new_socket(V4)

    def send():
        headers = [msghdr(alloc(token()), sockaddr(*receiver.getsockname()))
                   for receiver in receivers]
        assert call('sendmmsg', sender.fileno(), mmsghdrs(*headers), 3, 0) == 3
    transfer(send, lambda: receivers[receiver_index].recv(1))


@case
def sendmmsg_first_destination():
    send_to_three(0)


@case
def sendmmsg_last_destination():
    send_to_three(2)


@case
def recvmmsg_second_message():
    receiver = bound_socket(V4, port())
    early_sender = new_socket(V4)
    data = alloc(b'..')
    early_sender.sendto(b'.', (V4, port()))

    def receive():
        headers = mmsghdrs(msghdr(data), msghdr(data + 1))
        assert call('recvmmsg', receiver.fileno(), headers, 2, 0, None) == 2
        return peek(data + 1)
    transfer(lambda: new_socket(V4).sendto(token(), (V4, port())), receive)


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
    receiver = bound_socket('192.0.2.2', port())
    transfer(lambda: sender.sendto(token(), receiver.getsockname()), lambda: receiver.recv(1))


@case
def addressed_by_an_earlier_call():
    receiver = bound_socket(V4, port())

    def send():
        sender = new_socket(V4)
        sender.sendto(b'.', socket.MSG_MORE, (V4, port()))
        sender.send(token())
    transfer(send, lambda: receiver.recv(2)[1:])


@case
def queued_before_the_receiver_connects():
    receiver = bound_socket('0.0.0.0', port(0))
    sender = bound_socket(V4, port(1))

    def receive():
        receiver.connect(sender.getsockname())
        return receiver.recv(1)
    transfer(lambda: sender.sendto(token(), ('127.0.0.2', port(0))), after_sending(receive))


@case
def tcp_zero_copy_receive():
    zero_copy_receive = 35
    data = alloc(b'.')
    listener = socket.create_server((V4, port()))
    client = socket.create_connection((V4, port()))
    server = listener.accept()[0]

    def receive():
        select.select([server], [], [])
        # This struct tcp_zerocopy_receive of 64 bytes has only its copy buffer set.
        request = alloc(struct.pack('24xQi28x', data, 1))
        call('getsockopt', server.fileno(), socket.IPPROTO_TCP, zero_copy_receive, request,
             alloc(struct.pack('I', 64)))
        return peek(data)
    transfer(lambda: client.send(token()), receive)
