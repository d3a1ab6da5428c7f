"""Runs the cases of a group: run.py lanes.run GROUP [CASE], in a folder with the files a and b.

A case runs twice at once, in the folders CASE/a and CASE/b. Each of these lanes makes its own
channel, and carries the one byte of its source file to its file `out`. In a case whose name starts
with `not_`, the token must not arrive, and `out` gets NOTHING.

A case makes its files and other objects before it calls `carry`. If the sender made them, that
flow would hide a missing one.
"""

import importlib
import os

from prelude import announce, await_, child, get, put, reach, together, wait_until

NOTHING = b'-'
cases = []
first_port = None


def case(function):
    cases.append(function)
    return function


def lane():
    return os.path.basename(os.getcwd())


def source():
    return f'../../{lane()}'


def token():
    return get(source())


def port(index=0):
    """One of five that no other lane uses. The group must have its own network namespace."""
    return first_port + 5 * 'ab'.index(lane()) + index


def after_sending(receive):
    """For a channel on which a receiver cannot block."""
    def wait_and_receive():
        await_('sent')
        return receive()
    return wait_and_receive


def carry(send=lambda: None, receive=lambda: None):
    """Runs both in processes of their own. What `receive` returns, if anything, goes to `out`."""
    def sender():
        announce('sender')
        await_('forked')
        send()
        reach('sent')
        await_('received')

    def receiver():
        announce('receiver')
        reach('forked')
        if data := receive():
            put('out', data)
        reach('received')

    reach('ready')
    wait_until(lambda: all(os.path.exists(f'../{name}/step-ready') for name in 'ab'))
    together(sender, receiver)


def run_lane(function, name):
    os.makedirs(f'{function.__name__}/{name}')
    os.chdir(f'{function.__name__}/{name}')
    put('out', b'')
    function()


def run(group, only=None):
    """Prints each case's name, and whether its processes all ended well."""
    global first_port
    module = importlib.import_module(group)
    getattr(module, 'prepare', lambda: None)()
    for index, function in enumerate(cases):
        if function.__module__ == group and only in (None, function.__name__):
            first_port = 20000 + 10 * index
            pid = child(together, lambda: run_lane(function, 'a'), lambda: run_lane(function, 'b'))
            print(function.__name__, 'failed' if os.waitpid(pid, 0)[1] else 'ran', flush=True)
