"""A few seconds of varied work, for the tests that feed one recording to every ingest path.

An ingest path is a way into the store, such as an import or an agent's upload. The files `a` to `d`
come from the test's fixture. A checkpoint is a log's periodic record that all before it has been
written.
"""

import ctypes
import os
import time

import containers
from prelude import append_file, copy, read_file, run

libc = ctypes.CDLL(None)


def enter_unit():
    """Emits the marker that starts a new unit of work. The option's number spells BTRL."""
    libc.prctl(0x4254524c, 1, 0, 0, 0)


def varied(first_cgroup, second_cgroup):
    """Does the work, with pauses that put the log's checkpoints between dependent steps."""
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
        append_file('draft', read_file('linked' if number == 0 else 'latest'))
        os.rename('draft', 'latest')
        append_file(f'moved/{number % 50}', b'x')
    time.sleep(0.6)
    for source in 'bc':
        enter_unit()
        append_file(f'unit-{source}', read_file(source))
        time.sleep(0.4)
    run('/bin/sh', '-c', 'mv latest final; cat final unit-b | cat > out')
    time.sleep(1.3)
