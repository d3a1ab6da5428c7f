"""Flow cases whose two lanes use equal pids, ports, IPC ids or inode numbers.

The objects are in different namespaces or snapshots, and must not be confused. See lanes.py.

Each case runs twice at once, in the *lanes* `a` and `b`. Each lane sends its own one-byte token.
"""

import os
import socket

import memory
import processes
from lanes import after_sending, case, lane, token, transfer
from prelude import (NEWIPC, NEWNET, NEWPID, append_file, isolate, mount_btrfs, read_file, run,
                     run_parallel)

SERVER = ('127.0.0.1', 4000)
CLIENT = ('127.0.0.1', 4001)


def prepare():
    mount_btrfs('btrfs')
    btrfs('create btrfs/base')
    append_file('btrfs/base/file', b'')
    for name in 'ab':
        btrfs(f'snapshot btrfs/base btrfs/{name}')


def btrfs(command):
    run('sh', '-c', f'btrfs subvolume {command} >/dev/null')


def in_new_pid_namespace(function):
    isolate(NEWPID)
    run_parallel(function)


@case
def process_vm_readv_by_inner_pid():
    in_new_pid_namespace(processes.process_vm_readv)


@case
def process_vm_writev_by_inner_pid():
    in_new_pid_namespace(processes.process_vm_writev)


@case
def ptrace_peek_by_inner_pid():
    in_new_pid_namespace(processes.ptrace_peek)


@case
def ptrace_poke_by_inner_pid():
    in_new_pid_namespace(processes.ptrace_poke)


@case
def kill_by_inner_pid():
    in_new_pid_namespace(processes.kill)


@case
def equal_tcp_ports():
    isolate(NEWNET)
    listener = socket.create_server(SERVER)
    client = socket.create_connection(SERVER, source_address=CLIENT)
    transfer(lambda: client.send(token()), lambda: listener.accept()[0].recv(1))


@case
def equal_udp_ports():
    isolate(NEWNET)
    server, client = [socket.socket(type=socket.SOCK_DGRAM) for _ in range(2)]
    server.bind(SERVER)
    client.bind(CLIENT)
    transfer(lambda: client.sendto(token(), SERVER), lambda: server.recv(1))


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
    transfer(lambda: append_file(file, token()), after_sending(lambda: read_file(file)))
