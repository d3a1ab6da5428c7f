"""Flow cases for shared memory, and for System V and POSIX IPC. See lanes.py.

In each case, `transfer(send, receive)` runs its functions in two processes. `token()` reads the
byte to send from a source file, to which the received byte must then be traced. In a `not_` case
the byte must not arrive.
"""

import os
import struct
from mmap import MAP_ANONYMOUS, MAP_PRIVATE, MAP_SHARED, PROT_READ, PROT_WRITE

from lanes import NOTHING, after_sending, case, lane, source, token, transfer
from prelude import (NEWIPC, NEWNS, PAGE, alloc, await_step, call, isolate, join, mark_step,
                     new_file, peek, poke, read_file, run)

IPC_PRIVATE = 0
SHM_RDONLY = 0o10000
GETVAL = 12
SETVAL = 16


def prepare():
    """Enters new namespaces, so that the IPC objects go away with them."""
    isolate(NEWIPC | NEWNS)
    os.makedirs('/dev/shm', exist_ok=True)
    call('mount', 'none', '/dev/shm', 'tmpfs', 0, None)


def map_page(file, flags=MAP_SHARED, protection=PROT_READ | PROT_WRITE):
    return call('mmap', 0, PAGE, protection, flags, file, 0)


def transfer_by_inherited_page(page):
    """Sends the token through a page that was mapped before both processes were forked."""
    poke(page, NOTHING)
    transfer(lambda: poke(page, token()), after_sending(lambda: peek(page)))


def transfer_by_attached_page(attach):
    """Sends the token through a page that each process maps by calling `attach`.

    Both have the page before the token is read, so no system call marks the transfer.
    """
    def send():
        page = attach()
        await_step('attached')
        poke(page, token())

    def receive():
        page = attach()
        mark_step('attached')
        await_step('sent')
        return peek(page)
    transfer(send, receive)


def resize_to_page(file):
    os.ftruncate(file, PAGE)
    return file


@case
def shared_file_mapping():
    file = resize_to_page(new_file('file'))
    transfer_by_attached_page(lambda: map_page(file))


@case
def store_to_a_mapping_then_read():
    file = new_file('file', b'.')
    transfer(lambda: poke(map_page(file), token()), after_sending(lambda: read_file('file')))


@case
def shared_anonymous_mapping():
    transfer_by_inherited_page(map_page(-1, MAP_SHARED | MAP_ANONYMOUS))


@case
def shared_dev_zero():
    transfer_by_inherited_page(map_page(os.open('/dev/zero', os.O_RDWR)))


@case
def not_through_a_private_mapping():
    transfer_by_inherited_page(map_page(resize_to_page(new_file('file')), MAP_PRIVATE))


@case
def mprotect_makes_a_mapping_writable():
    file = new_file('file', b'.')

    def send():
        page = map_page(file, protection=PROT_READ)
        call('mprotect', page, PAGE, PROT_READ | PROT_WRITE)
        poke(page, token())
    transfer(send, after_sending(lambda: read_file('file')))


@case
def mprotect_makes_a_mapping_readable():
    file = new_file('file', b'.')

    def receive():
        page = map_page(file, protection=0)
        await_step('sent')
        call('mprotect', page, PAGE, PROT_READ)
        return peek(page)
    transfer(lambda: os.write(file, token()), receive)


@case
def memfd_written_and_read():
    file = os.memfd_create('same')
    transfer(lambda: os.write(file, token()), after_sending(lambda: os.pread(file, 1, 0)))


@case
def memfd_mapped():
    file = resize_to_page(os.memfd_create('same'))
    transfer_by_attached_page(lambda: map_page(file))


@case
def clone_vm_child_to_parent():
    transfer(receive=lambda: run('../../one_memory', 'child-reads', source()))


@case
def clone_vm_parent_to_child():
    transfer(receive=lambda: run('../../one_memory', 'parent-reads', source()))


@case
def vfork_child_to_parent():
    transfer(receive=lambda: run('../../one_memory', 'vfork', source()))


@case
def not_from_a_vfork_child_after_its_exec():
    def receive():
        silence = [(os.POSIX_SPAWN_OPEN, 1, '/dev/null', os.O_WRONLY, 0)]
        join(os.posix_spawn('/bin/cat', ['cat', source()], {}, file_actions=silence))
        return NOTHING
    transfer(receive=receive)


@case
def system_v_shared_memory():
    segment = call('shmget', IPC_PRIVATE, PAGE, 0o600)
    transfer_by_attached_page(lambda: call('shmat', segment, 0, 0))


@case
def system_v_shared_memory_after_a_detach():
    segment = call('shmget', IPC_PRIVATE, PAGE, 0o600)

    def send():
        page = call('shmat', segment, 0, 0)
        poke(page, token())
        call('shmdt', page)
    transfer(send, after_sending(lambda: peek(call('shmat', segment, 0, SHM_RDONLY))))


@case
def system_v_message():
    queue = call('msgget', IPC_PRIVATE, 0o600)
    # A message is its 8-byte type, and then the data.
    message = alloc(bytes(9))

    def receive():
        call('msgrcv', queue, message, 1, 0, 0)
        return peek(message + 8)
    transfer(lambda: call('msgsnd', queue, struct.pack('lc', 1, token()), 1, 0), receive)


def transfer_by_semaphore(set_value):
    set_id = call('semget', IPC_PRIVATE, 1, 0o600)
    transfer(lambda: set_value(set_id, ord(token())),
             after_sending(lambda: bytes([call('semctl', set_id, 0, GETVAL)])))


@case
def system_v_semop():
    transfer_by_semaphore(
        lambda set_id, value: call('semop', set_id, struct.pack('Hhh', 0, value, 0), 1))


@case
def system_v_semctl():
    transfer_by_semaphore(lambda set_id, value: call('semctl', set_id, 0, SETVAL, value))


@case
def posix_shared_memory():
    resize_to_page(call('shm_open', f'/{lane()}', os.O_RDWR | os.O_CREAT, 0o600))
    transfer_by_attached_page(lambda: map_page(call('shm_open', f'/{lane()}', os.O_RDWR, 0)))


@case
def posix_message():
    # This is a struct mq_attr: flags, capacity, message size and current count.
    one_byte_messages = struct.pack('4l32x', 0, 1, 1, 0)
    data = alloc(b'.')
    queue = call('mq_open', f'/{lane()}', os.O_RDWR | os.O_CREAT, 0o600, one_byte_messages)

    def receive():
        call('mq_receive', queue, data, 1, None)
        return peek(data)
    transfer(lambda: call('mq_send', queue, token(), 1, 0), receive)


@case
def eventfd():
    event = os.eventfd(0)
    transfer(lambda: os.eventfd_write(event, ord(token())), lambda: bytes([os.eventfd_read(event)]))


@case
def system_v_shared_memory_through_a_second_mapping():
    segment = call('shmget', IPC_PRIVATE, PAGE, 0o600)
    may_move = 1

    def send():
        page = call('shmat', segment, 0, 0)
        second_page = call('mremap', page, 0, PAGE, may_move)
        call('shmdt', page)
        poke(second_page, token())
    transfer(send, after_sending(lambda: peek(call('shmat', segment, 0, SHM_RDONLY))))
