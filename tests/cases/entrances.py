"""A few seconds of varied work, for the tests that send one recording through every entrance."""

import ctypes
import os
import time

import containers
from prelude import copy, get, put, run

libc = ctypes.CDLL(None)


def enter_unit():
    libc.prctl(0x4254524c, 1, 0, 0, 0)


def varied(first_cgroup, second_cgroup):
    """The pauses put the log's checkpoints between steps that depend on one another."""
    os.mkdir('folder')
    copy('a', 'folder/inside')
    os.symlink('folder', 'link')
    time.sleep(0.6)
    containers.two_from_one_image(first_cgroup, second_cgroup)
    time.sleep(0.6)
    os.rename('folder', 'moved')
    run('/bin/cp', 'moved/inside', 'copied')
    os.link('copied', 'linked')
    time.sleep(0.6)
    for number in range(1200):
        put('draft', get('linked' if number == 0 else 'latest'))
        os.rename('draft', 'latest')
        put(f'moved/{number % 50}', b'x')
    time.sleep(0.6)
    for source in 'bc':
        enter_unit()
        put(f'unit-{source}', get(source))
        time.sleep(0.4)
    run('/bin/sh', '-c', 'mv latest final; cat final unit-b | cat > out')
    time.sleep(1.3)
