"""Runs flow cases, each of which sends a one-byte token through one kind of channel.

Usage: `run.py lanes.run GROUP [CASE]`, in a directory that has the source files `a` and `b`. A
group is a module of cases, and may have a function `prepare` that runs before them.

A case runs twice at once, in the directories CASE/a and CASE/b. Each of these two lanes makes its
own channel, and transfers the byte in its source file to its file `out`. The test then checks that
the trace of each `out` has its own source and not the other's. In a case whose name starts with
`not_`, the token must not arrive, and `out` gets NOTHING.

A case makes its files and other objects before it calls `transfer`. If the sender made them, that
flow would hide a missing one.
"""

import importlib
import os

from prelude import (announce, append_file, await_step, mark_step, read_file, run_parallel, spawn,
                     wait_until)

NOTHING = b'-'
cases = []
first_port = None


def case(function):
    """Registers a function as a case."""
    cases.append(function)
    return function


def lane():
    """Returns the name of the caller's lane, `a` or `b`."""
    return os.path.basename(os.getcwd())


def source():
    """Returns the path of this lane's source file."""
    return f'../../{lane()}'


def token():
    """Reads this lane's token, which makes the source file a cause of the calling process."""
    return read_file(source())


def port(index=0):
    """Returns one of five ports that no other lane uses.

    The group must have a network namespace of its own.
    """
    return first_port + 5 * 'ab'.index(lane()) + index


def after_sending(receive):
    """Delays `receive` until the sender is done, for a channel on which it cannot block."""
    def wait_and_receive():
        await_step('sent')
        return receive()
    return wait_and_receive


def transfer(send=lambda: None, receive=lambda: None):
    """Runs `send` and `receive`, each in its own process, once both lanes are ready.

    Whatever `receive` returns is written to `out`.
    """
    def sender():
        announce('sender')
        await_step('forked')
        send()
        mark_step('sent')
        await_step('received')

    def receiver():
        announce('receiver')
        mark_step('forked')
        if data := receive():
            append_file('out', data)
        mark_step('received')

    mark_step('ready')
    wait_until(lambda: all(os.path.exists(f'../{name}/step-ready') for name in 'ab'))
    run_parallel(sender, receiver)


def run_lane(function, name):
    os.makedirs(f'{function.__name__}/{name}')
    os.chdir(f'{function.__name__}/{name}')
    append_file('out', b'')
    function()


def run(group, only=None):
    """Runs a group's cases, and prints each name with whether all its processes succeeded."""
    global first_port
    module = importlib.import_module(group)
    getattr(module, 'prepare', lambda: None)()
    for index, function in enumerate(cases):
        if function.__module__ == group and only in (None, function.__name__):
            first_port = 20000 + 10 * index
            pid = spawn(run_parallel, lambda: run_lane(function, 'a'),
                        lambda: run_lane(function, 'b'))
            print(function.__name__, 'failed' if os.waitpid(pid, 0)[1] else 'ran', flush=True)
