"""Shared memory, and System V and POSIX IPC."""

import os
import struct
from mmap import MAP_ANONYMOUS, MAP_PRIVATE, MAP_SHARED, PROT_READ, PROT_WRITE

from lanes import NOTHING, after_sending, carry, case, lane, source, token
from prelude import (NEWIPC, NEWNS, PAGE, await_, call, get, isolate, join, new_file, peek, poke,
                     reach, run, store)

IPC_PRIVATE, SHM_RDONLY, GETVAL, SETVAL = 0, 0o10000, 12, 16


def prepare():
    """The objects go away with these namespaces."""
    isolate(NEWIPC | NEWNS)
    os.makedirs('/dev/shm', exist_ok=True)
    call('mount', 'none', '/dev/shm', 'tmpfs', 0, None)


def map_page(file, flags=MAP_SHARED, protection=PROT_READ | PROT_WRITE):
    return call('mmap', 0, PAGE, protection, flags, file, 0)


def inherited(page):
    poke(page, NOTHING)
    carry(lambda: poke(page, token()), after_sending(lambda: peek(page)))


def attached_by_each(attach):
    """Both have the page before the token is read, so no call marks its passing."""
    def send():
        page = attach()
        await_('attached')
        poke(page, token())

    def receive():
        page = attach()
        reach('attached')
        await_('sent')
        return peek(page)
    carry(send, receive)


def sized(file):
    os.ftruncate(file, PAGE)
    return file


@case
def shared_file_mapping():
    file = sized(new_file('file'))
    attached_by_each(lambda: map_page(file))


@case
def store_to_a_mapping_then_read():
    file = new_file('file', b'.')
    carry(lambda: poke(map_page(file), token()), after_sending(lambda: get('file')))


@case
def shared_anonymous_mapping():
    inherited(map_page(-1, MAP_SHARED | MAP_ANONYMOUS))


@case
def shared_dev_zero():
    inherited(map_page(os.open('/dev/zero', os.O_RDWR)))


@case
def not_through_a_private_mapping():
    inherited(map_page(sized(new_file('file')), MAP_PRIVATE))


@case
def mprotect_makes_a_mapping_writable():
    file = new_file('file', b'.')

    def send():
        page = map_page(file, protection=PROT_READ)
        call('mprotect', page, PAGE, PROT_READ | PROT_WRITE)
        poke(page, token())
    carry(send, after_sending(lambda: get('file')))


@case
def mprotect_makes_a_mapping_readable():
    file = new_file('file', b'.')

    def receive():
        page = map_page(file, protection=0)
        await_('sent')
        call('mprotect', page, PAGE, PROT_READ)
        return peek(page)
    carry(lambda: os.write(file, token()), receive)


@case
def memfd_written_and_read():
    file = os.memfd_create('same')
    carry(lambda: os.write(file, token()), after_sending(lambda: os.pread(file, 1, 0)))


@case
def memfd_mapped():
    file = sized(os.memfd_create('same'))
    attached_by_each(lambda: map_page(file))


@case
def clone_vm_child_to_parent():
    carry(receive=lambda: run('../../one_memory', 'child-reads', source()))


@case
def clone_vm_parent_to_child():
    carry(receive=lambda: run('../../one_memory', 'parent-reads', source()))


@case
def vfork_child_to_parent():
    carry(receive=lambda: run('../../one_memory', 'vfork', source()))


@case
def not_from_a_vfork_child_after_its_exec():
    def receive():
        silence = [(os.POSIX_SPAWN_OPEN, 1, '/dev/null', os.O_WRONLY, 0)]
        join(os.posix_spawn('/bin/cat', ['cat', source()], {}, file_actions=silence))
        return NOTHING
    carry(receive=receive)


@case
def system_v_shared_memory():
    segment = call('shmget', IPC_PRIVATE, PAGE, 0o600)
    attached_by_each(lambda: call('shmat', segment, 0, 0))


@case
def system_v_shared_memory_after_a_detach():
    segment = call('shmget', IPC_PRIVATE, PAGE, 0o600)

    def send():
        page = call('shmat', segment, 0, 0)
        poke(page, token())
        call('shmdt', page)
    carry(send, after_sending(lambda: peek(call('shmat', segment, 0, SHM_RDONLY))))


@case
def system_v_message():
    queue, message = call('msgget', IPC_PRIVATE, 0o600), store(bytes(9))

    def receive():
        call('msgrcv', queue, message, 1, 0, 0)
        return peek(message + 8)
    carry(lambda: call('msgsnd', queue, struct.pack('lc', 1, token()), 1, 0), receive)


def semaphore(set_to):
    group = call('semget', IPC_PRIVATE, 1, 0o600)
    carry(lambda: set_to(group, ord(token())),
          after_sending(lambda: bytes([call('semctl', group, 0, GETVAL)])))


@case
def system_v_semop():
    semaphore(lambda group, value: call('semop', group, struct.pack('Hhh', 0, value, 0), 1))


@case
def system_v_semctl():
    semaphore(lambda group, value: call('semctl', group, 0, SETVAL, value))


@case
def posix_shared_memory():
    sized(call('shm_open', f'/{lane()}', os.O_RDWR | os.O_CREAT, 0o600))
    attached_by_each(lambda: map_page(call('shm_open', f'/{lane()}', os.O_RDWR, 0)))


@case
def posix_message():
    one_byte_messages, data = struct.pack('4l32x', 0, 1, 1, 0), store(b'.')
    queue = call('mq_open', f'/{lane()}', os.O_RDWR | os.O_CREAT, 0o600, one_byte_messages)

    def receive():
        call('mq_receive', queue, data, 1, None)
        return peek(data)
    carry(lambda: call('mq_send', queue, token(), 1, 0), receive)


@case
def eventfd():
    event = os.eventfd(0)
    carry(lambda: os.eventfd_write(event, ord(token())), lambda: bytes([os.eventfd_read(event)]))


@case
def system_v_shared_memory_through_a_second_mapping():
    segment, may_move = call('shmget', IPC_PRIVATE, PAGE, 0o600), 1

    def send():
        page = call('shmat', segment, 0, 0)
        twin = call('mremap', page, 0, PAGE, may_move)
        call('shmdt', page)
        poke(twin, token())
    carry(send, after_sending(lambda: peek(call('shmat', segment, 0, SHM_RDONLY))))
