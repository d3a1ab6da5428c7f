"""Scenarios for tests/e2e/containers.rs, which set up containers as a runtime does.

The arguments of each scenario are cgroup directories. The files `a` to `d` come from the test's
fixture, and each holds its own name, so the content of a copy shows where its data came from.
"""

import os

from prelude import (MNT_DETACH, MS_BIND, NEWNS, NEWPID, announce, append_file, call, copy,
                     enter_cgroup, isolate, join, spawn)


def visit(*cgroups):
    """Moves a process into each cgroup, where it starts a child that announces its pid."""
    def enter(index, cgroup):
        enter_cgroup(cgroup)
        join(spawn(announce, f'visitor{index}'))
    for index, cgroup in enumerate(cgroups):
        join(spawn(enter, index, cgroup))


def run_in_container(name, cgroup, action):
    """Runs `action` as pid 1 of a container, whose root is an overlay of `image`.

    The scene's directory has the same path inside, and is the working directory. Its subdirectory
    `volume` is mounted at /volume.
    """
    def init():
        scene = os.getcwd()
        root = f'{name}/root'
        announce(name, int(os.readlink('/proc/self')))
        isolate(NEWNS)
        layers = f'lowerdir={scene}/image,upperdir={scene}/{name}/upper,workdir={scene}/{name}/work'
        call('mount', 'overlay', root, 'overlay', 0, layers)
        for outside, inside in (scene, scene), ('volume', '/volume'):
            os.makedirs(root + inside)
            call('mount', outside, root + inside, None, MS_BIND, None)
        os.chdir(root)
        call('pivot_root', '.', '.')
        call('umount2', '.', MNT_DETACH)
        os.chdir(scene)
        action()

    def runtime():
        enter_cgroup(cgroup)
        isolate(NEWPID)
        join(spawn(init))
    for subdirectory in 'root', 'upper', 'work':
        os.makedirs(f'{name}/{subdirectory}')
    join(spawn(runtime))


def first_workload():
    copy('a', '/app/own')
    copy('a', '/app/appended')
    os.close(os.open('/app/replaced', os.O_WRONLY | os.O_TRUNC))
    copy('a', '/app/replaced')
    copy('/app/appended', 'first-saw-appended')
    copy('/app/replaced', 'first-saw-replaced')
    copy('/app/untouched', 'first-saw-untouched')
    os.close(os.open('/app/opened', os.O_RDWR))
    copy('d', '/volume/file')


def second_workload():
    copy('b', '/app/own')
    copy('/app/own', 'second-saw-own')
    copy('/app/appended', 'second-saw-appended')
    copy('/volume/file', 'second-saw-volume')


def two_from_one_image(first, second):
    """Runs two containers of one image, and then reads their layers from the host."""
    os.makedirs('image/app')
    os.mkdir('volume')
    append_file('volume/file', b'')
    for name in 'appended', 'opened', 'replaced', 'untouched':
        copy('c', f'image/app/{name}')
    run_in_container('first', first, first_workload)
    run_in_container('second', second, second_workload)
    copy('first/upper/app/own', 'host-saw-upper')
    copy('first/upper/app/appended', 'host-saw-copied-up')
    copy('first/upper/app/opened', 'host-saw-only-opened')
    copy('image/app/appended', 'host-saw-lower')
    copy('volume/file', 'host-saw-volume')
