"""Flow cases for io_uring. Each process makes its own ring. See lanes.py.

In each case, `transfer(send, receive)` runs its functions in two processes. `token()` reads the
byte to send from a source file, to which the received byte must then be traced. A b'.' is a
placeholder for that byte.
"""

import os
import socket

import ring
from lanes import after_sending, case, port, source, token, transfer
from prelude import (AT_FDCWD, NEWNET, alloc, append_file, await_step, iovec, isolate, mark_step,
                     msghdr, new_file, peek, sockaddr, wait_until)
from ring import Ring

HOST = '127.0.0.1'


def prepare():
    isolate(NEWNET)


def write_token(uring, op, file, **fields):
    assert uring.execute(op, file, alloc(token()), 1, **fields) == 1


def read_byte(uring, op, file, **fields):
    data = alloc(b'.')
    assert uring.execute(op, file, data, 1, **fields) == 1
    return peek(data)


def transfer_by_file(new_ring=Ring, **fields):
    file = new_file('file')
    transfer(lambda: write_token(new_ring(), ring.WRITE, file, **fields),
             after_sending(lambda: read_byte(new_ring(), ring.READ, file, **fields)))


def c_string(name):
    return alloc(name.encode() + b'\0')


def connected_pair():
    listener = socket.create_server((HOST, port()))
    return socket.create_connection((HOST, port())), listener.accept()[0]


@case
def write_and_read():
    transfer_by_file()


@case
def worker_threads():
    transfer_by_file(flags=ring.ASYNC)


@case
def polling_thread():
    transfer_by_file(lambda: Ring(ring.SETUP_SQPOLL))


@case
def writev_and_readv():
    file = new_file('file')
    data = alloc(b'.')

    def receive():
        Ring().execute(ring.READV, file, alloc(iovec(data)), 1)
        return peek(data)
    transfer(lambda: Ring().execute(ring.WRITEV, file, alloc(iovec(alloc(token()))), 1),
             after_sending(receive))


@case
def read_submitted_before_the_write():
    reader, writer = os.pipe()
    data = alloc(b'.')

    def send():
        await_step('submitted')
        write_token(Ring(), ring.WRITE, writer)

    def receive():
        uring = Ring()
        uring.queue(ring.READ, reader, data, 1)
        uring.submit()
        mark_step('submitted')
        uring.result()
        return peek(data)
    transfer(send, receive)


@case
def registered_files():
    """Uses a file only through slot 1, which is not descriptor 1. Its descriptor is closed."""
    append_file('file', b'')

    def registered():
        uring = Ring()
        file = os.open('file', os.O_RDWR)
        uring.register(-1, file)
        os.close(file)
        return uring
    transfer(lambda: write_token(registered(), ring.WRITE, 1, flags=ring.FIXED_FILE),
             after_sending(lambda: read_byte(registered(), ring.READ, 1, flags=ring.FIXED_FILE)))


@case
def linked_direct_open_read_and_write():
    def receive():
        uring = Ring()
        data = alloc(b'.')
        uring.register(-1, -1)
        for slot, (name, mode) in enumerate([(source(), os.O_RDONLY), ('out', os.O_WRONLY)]):
            uring.queue(ring.OPENAT, AT_FDCWD, c_string(name), op_flags=mode, flags=ring.LINK,
                        file_index=slot + 1)
        uring.queue(ring.READ, 0, data, 1, flags=ring.FIXED_FILE | ring.LINK)
        uring.queue(ring.WRITE, 1, data, 1, flags=ring.FIXED_FILE)
        assert [uring.result() for _ in range(4)] == [0, 0, 1, 1]
    transfer(receive=receive)


@case
def no_completion_posted():
    file = new_file('file')
    data = alloc(b'.')

    def submit_silently(op, address, is_done):
        uring = Ring()
        uring.queue(op, file, address, 1, flags=ring.SKIP_SUCCESS)
        uring.submit()
        wait_until(is_done)

    def receive():
        submit_silently(ring.READ, data, lambda: peek(data) != b'.')
        return peek(data)
    transfer(lambda: submit_silently(ring.WRITE, alloc(token()), lambda: os.fstat(file).st_size),
             after_sending(receive))


@case
def splice():
    reader, writer = os.pipe()

    def move(input_fd, output_fd):
        assert Ring().execute(ring.SPLICE, output_fd, address=-1, size=1, offset=-1,
                              file_index=input_fd) == 1
    transfer(lambda: move(os.open(source(), os.O_RDONLY), writer),
             lambda: move(reader, os.open('out', os.O_WRONLY)))


@case
def send_and_recv():
    sender, receiver = connected_pair()
    transfer(lambda: write_token(Ring(), ring.SEND, sender.fileno()),
             lambda: read_byte(Ring(), ring.RECV, receiver.fileno()))


def connect_and_send():
    uring = Ring()
    client = socket.socket()
    address = sockaddr(HOST, port())
    uring.execute(ring.CONNECT, client.fileno(), alloc(address), offset=len(address))
    write_token(uring, ring.SEND, client.fileno())


@case
def connect_and_accept():
    listener = socket.create_server((HOST, port()))

    def receive():
        uring = Ring()
        return read_byte(uring, ring.RECV, uring.execute(ring.ACCEPT, listener.fileno()))
    transfer(connect_and_send, receive)


@case
def multishot_accept():
    """The token comes over the second connection."""
    listener = socket.create_server((HOST, port()))
    socket.create_connection((HOST, port())).close()

    def receive():
        uring = Ring()
        uring.execute(ring.ACCEPT, listener.fileno(), priority=ring.ACCEPT_MULTISHOT)
        return read_byte(uring, ring.RECV, uring.result())
    transfer(connect_and_send, receive)


@case
def multishot_recv():
    """The token is sent after the first completion."""
    sender, receiver = connected_pair()
    data = alloc(b'..')
    sender.send(b'.')

    def send():
        await_step('first')
        write_token(Ring(), ring.SEND, sender.fileno())

    def receive():
        uring = Ring()
        # This provides two buffers of one byte each.
        uring.execute(ring.PROVIDE_BUFFERS, 2, data, 1)
        uring.execute(ring.RECV, receiver.fileno(), flags=ring.BUFFER_SELECT,
                      priority=ring.RECV_MULTISHOT)
        mark_step('first')
        uring.result()
        return peek(data + 1)
    transfer(send, receive)


@case
def udp_sendmsg_and_recvmsg():
    sender, receiver = [socket.socket(type=socket.SOCK_DGRAM) for _ in range(2)]
    receiver.bind((HOST, port()))

    def send():
        header = msghdr(alloc(token()), sockaddr(HOST, port()))
        Ring().execute(ring.SENDMSG, sender.fileno(), alloc(header), 1)

    def receive():
        data = alloc(b'.')
        Ring().execute(ring.RECVMSG, receiver.fileno(), alloc(msghdr(data)), 1)
        return peek(data)
    transfer(send, receive)


@case
def renameat():
    """Nothing touches the file afterwards, so only the rename gives it the name `out`."""
    def send():
        append_file('staged', token())
        # A rename takes the new name's directory in `size`, and the new name in `offset`.
        Ring().execute(ring.RENAMEAT, AT_FDCWD, c_string('staged'), size=AT_FDCWD,
                       offset=c_string('out'))
    transfer(send)


@case
def refusal_after_a_write_without_completion():
    """Submits invalid requests, which reuse the kernel's memory of the silent write."""
    out = os.open('out', os.O_WRONLY)
    unknown_op = 200

    def send():
        uring = Ring()
        uring.queue(ring.WRITE, out, alloc(token()), 1, flags=ring.SKIP_SUCCESS)
        uring.submit()
        wait_until(lambda: os.fstat(out).st_size)
        for _ in range(4):
            uring.queue(unknown_op, out)
            uring.submit()
    transfer(send)


@case
def udp_receive_before_the_socket_has_a_port():
    server = socket.socket(type=socket.SOCK_DGRAM)
    server.bind((HOST, port()))

    def receive():
        uring = Ring()
        client = socket.socket(type=socket.SOCK_DGRAM)
        data = alloc(b'.')
        uring.queue(ring.RECV, client.fileno(), data, 1)
        uring.submit()
        client.sendto(b'?', (HOST, port()))
        uring.result()
        return peek(data)
    transfer(lambda: server.sendto(token(), server.recvfrom(1)[1]), receive)


@case
def terminal_echo():
    master, _slave = os.openpty()
    transfer(lambda: write_token(Ring(), ring.WRITE, master), lambda: os.read(master, 1))
