"""Lanes whose objects have equal numbers, in different namespaces or snapshots."""

import os
import socket

import memory
import processes
from lanes import after_sending, carry, case, lane, token
from prelude import NEWIPC, NEWNET, NEWPID, get, isolate, mount_btrfs, put, run, together

SERVER, CLIENT = ('127.0.0.1', 4000), ('127.0.0.1', 4001)


def prepare():
    mount_btrfs('btrfs')
    btrfs('create btrfs/base')
    put('btrfs/base/file', b'')
    for name in 'ab':
        btrfs(f'snapshot btrfs/base btrfs/{name}')


def btrfs(command):
    run('sh', '-c', f'btrfs subvolume {command} >/dev/null')


def by_inner_pid(function):
    isolate(NEWPID)
    together(function)


@case
def process_vm_readv_by_inner_pid():
    by_inner_pid(processes.process_vm_readv)


@case
def process_vm_writev_by_inner_pid():
    by_inner_pid(processes.process_vm_writev)


@case
def ptrace_peek_by_inner_pid():
    by_inner_pid(processes.ptrace_peek)


@case
def ptrace_poke_by_inner_pid():
    by_inner_pid(processes.ptrace_poke)


@case
def kill_by_inner_pid():
    by_inner_pid(processes.kill)


@case
def equal_tcp_ports():
    isolate(NEWNET)
    listener = socket.create_server(SERVER)
    client = socket.create_connection(SERVER, source_address=CLIENT)
    carry(lambda: client.send(token()), lambda: listener.accept()[0].recv(1))


@case
def equal_udp_ports():
    isolate(NEWNET)
    server, client = [socket.socket(type=socket.SOCK_DGRAM) for _ in range(2)]
    server.bind(SERVER)
    client.bind(CLIENT)
    carry(lambda: client.sendto(token(), SERVER), lambda: server.recv(1))


@case
def equal_queue_ids():
    isolate(NEWIPC)
    memory.system_v_message()


@case
def equal_segment_ids():
    isolate(NEWIPC)
    memory.system_v_shared_memory()


@case
def equal_inodes_in_two_snapshots():
    file = f'../../btrfs/{lane()}/file'
    assert os.stat(file).st_ino == os.stat('../../btrfs/base/file').st_ino
    carry(lambda: put(file, token()), after_sending(lambda: get(file)))
