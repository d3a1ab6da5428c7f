"""io_uring. Each process makes its own ring."""

import os
import socket

import ring
from lanes import after_sending, carry, case, port, source, token
from prelude import (AT_FDCWD, NEWNET, await_, iovec, isolate, msghdr, new_file, peek, put, reach,
                     sockaddr, store, wait_until)
from ring import Ring

HOST = '127.0.0.1'


def prepare():
    isolate(NEWNET)


def give(uring, op, file, **fields):
    assert uring.do(op, file, store(token()), 1, **fields) == 1


def take(uring, op, file, **fields):
    data = store(b'.')
    assert uring.do(op, file, data, 1, **fields) == 1
    return peek(data)


def through_a_file(new_ring=Ring, **fields):
    file = new_file('file')
    carry(lambda: give(new_ring(), ring.WRITE, file, **fields),
          after_sending(lambda: take(new_ring(), ring.READ, file, **fields)))


def text(name):
    return store(name.encode() + b'\0')


def connection():
    listener = socket.create_server((HOST, port()))
    return socket.create_connection((HOST, port())), listener.accept()[0]


@case
def write_and_read():
    through_a_file()


@case
def worker_threads():
    through_a_file(flags=ring.ASYNC)


@case
def polling_thread():
    through_a_file(lambda: Ring(ring.SETUP_SQPOLL))


@case
def writev_and_readv():
    file, data = new_file('file'), store(b'.')

    def receive():
        Ring().do(ring.READV, file, store(iovec(data)), 1)
        return peek(data)
    carry(lambda: Ring().do(ring.WRITEV, file, store(iovec(store(token()))), 1),
          after_sending(receive))


@case
def read_submitted_before_the_write():
    (reader, writer), data = os.pipe(), store(b'.')

    def send():
        await_('submitted')
        give(Ring(), ring.WRITE, writer)

    def receive():
        uring = Ring()
        uring.queue(ring.READ, reader, data, 1)
        uring.submit()
        reach('submitted')
        uring.result()
        return peek(data)
    carry(send, receive)


@case
def registered_files():
    """Slot 1 is not descriptor 1, and the file's own descriptor is closed."""
    put('file', b'')

    def registered():
        uring, file = Ring(), os.open('file', os.O_RDWR)
        uring.register(-1, file)
        os.close(file)
        return uring
    carry(lambda: give(registered(), ring.WRITE, 1, flags=ring.FIXED_FILE),
          after_sending(lambda: take(registered(), ring.READ, 1, flags=ring.FIXED_FILE)))


@case
def linked_direct_open_read_and_write():
    def receive():
        uring, data = Ring(), store(b'.')
        uring.register(-1, -1)
        for slot, (name, mode) in enumerate([(source(), os.O_RDONLY), ('out', os.O_WRONLY)]):
            uring.queue(ring.OPENAT, AT_FDCWD, text(name), op_flags=mode, flags=ring.LINK,
                        other=slot + 1)
        uring.queue(ring.READ, 0, data, 1, flags=ring.FIXED_FILE | ring.LINK)
        uring.queue(ring.WRITE, 1, data, 1, flags=ring.FIXED_FILE)
        assert [uring.result() for _ in range(4)] == [0, 0, 1, 1]
    carry(receive=receive)


@case
def no_completion_posted():
    file, data = new_file('file'), store(b'.')

    def unreported(op, address, is_done):
        uring = Ring()
        uring.queue(op, file, address, 1, flags=ring.SKIP_SUCCESS)
        uring.submit()
        wait_until(is_done)

    def receive():
        unreported(ring.READ, data, lambda: peek(data) != b'.')
        return peek(data)
    carry(lambda: unreported(ring.WRITE, store(token()), lambda: os.fstat(file).st_size),
          after_sending(receive))


@case
def splice():
    reader, writer = os.pipe()

    def move(origin, sink):
        assert Ring().do(ring.SPLICE, sink, address=-1, size=1, offset=-1, other=origin) == 1
    carry(lambda: move(os.open(source(), os.O_RDONLY), writer),
          lambda: move(reader, os.open('out', os.O_WRONLY)))


@case
def send_and_recv():
    one, other = connection()
    carry(lambda: give(Ring(), ring.SEND, one.fileno()),
          lambda: take(Ring(), ring.RECV, other.fileno()))


def connect_and_send():
    uring, client, address = Ring(), socket.socket(), sockaddr(HOST, port())
    uring.do(ring.CONNECT, client.fileno(), store(address), offset=len(address))
    give(uring, ring.SEND, client.fileno())


@case
def connect_and_accept():
    listener = socket.create_server((HOST, port()))

    def receive():
        uring = Ring()
        return take(uring, ring.RECV, uring.do(ring.ACCEPT, listener.fileno()))
    carry(connect_and_send, receive)


@case
def multishot_accept():
    """The token comes over the second connection."""
    listener = socket.create_server((HOST, port()))
    socket.create_connection((HOST, port())).close()

    def receive():
        uring = Ring()
        uring.do(ring.ACCEPT, listener.fileno(), priority=ring.ACCEPT_MULTISHOT)
        return take(uring, ring.RECV, uring.result())
    carry(connect_and_send, receive)


@case
def multishot_recv():
    """The token is sent after the first completion."""
    (one, other), data = connection(), store(b'..')
    one.send(b'.')

    def send():
        await_('first')
        give(Ring(), ring.SEND, one.fileno())

    def receive():
        uring = Ring()
        uring.do(ring.PROVIDE_BUFFERS, 2, data, 1)
        uring.do(ring.RECV, other.fileno(), flags=ring.BUFFER_SELECT, priority=ring.RECV_MULTISHOT)
        reach('first')
        uring.result()
        return peek(data + 1)
    carry(send, receive)


@case
def udp_sendmsg_and_recvmsg():
    one, other = [socket.socket(type=socket.SOCK_DGRAM) for _ in range(2)]
    other.bind((HOST, port()))

    def send():
        header = msghdr(store(token()), sockaddr(HOST, port()))
        Ring().do(ring.SENDMSG, one.fileno(), store(header), 1)

    def receive():
        data = store(b'.')
        Ring().do(ring.RECVMSG, other.fileno(), store(msghdr(data)), 1)
        return peek(data)
    carry(send, receive)


@case
def renameat():
    """Nothing touches the file afterwards, so only the rename gives it the name `out`."""
    def send():
        put('staged', token())
        Ring().do(ring.RENAMEAT, AT_FDCWD, text('staged'), size=AT_FDCWD, offset=text('out'))
    carry(send)


@case
def refusal_after_a_write_without_completion():
    """The refused request takes over the memory of the write."""
    out, unknown_op = os.open('out', os.O_WRONLY), 200

    def send():
        uring = Ring()
        uring.queue(ring.WRITE, out, store(token()), 1, flags=ring.SKIP_SUCCESS)
        uring.submit()
        wait_until(lambda: os.fstat(out).st_size)
        for _ in range(4):
            uring.queue(unknown_op, out)
            uring.submit()
    carry(send)


@case
def udp_receive_before_the_socket_has_a_port():
    server = socket.socket(type=socket.SOCK_DGRAM)
    server.bind((HOST, port()))

    def receive():
        uring, client, data = Ring(), socket.socket(type=socket.SOCK_DGRAM), store(b'.')
        uring.queue(ring.RECV, client.fileno(), data, 1)
        uring.submit()
        client.sendto(b'?', (HOST, port()))
        uring.result()
        return peek(data)
    carry(lambda: server.sendto(token(), server.recvfrom(1)[1]), receive)


@case
def terminal_echo():
    master, _slave = os.openpty()
    carry(lambda: give(Ring(), ring.WRITE, master), lambda: os.read(master, 1))
