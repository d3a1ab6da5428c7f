"""Containers, made as a runtime makes them. The arguments are cgroup folders."""

import os

from prelude import (MNT_DETACH, MS_BIND, NEWNS, NEWPID, announce, call, child, copy, enter_cgroup,
                     isolate, join, put)


def visit(*cgroups):
    """A process enters each cgroup, and starts the one that is announced."""
    def enter(index, cgroup):
        enter_cgroup(cgroup)
        join(child(announce, f'visitor{index}'))
    for index, cgroup in enumerate(cgroups):
        join(child(enter, index, cgroup))


def contain(name, cgroup, act):
    """`act` runs as pid 1 on an overlay of `image`.

    The scene keeps its path there and is the working folder. Its folder `volume` is at /volume.
    """
    def init():
        scene, root = os.getcwd(), f'{name}/root'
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
        act()

    def runtime():
        enter_cgroup(cgroup)
        isolate(NEWPID)
        join(child(init))
    for part in 'root', 'upper', 'work':
        os.makedirs(f'{name}/{part}')
    join(child(runtime))


def in_the_first():
    copy('a', '/app/own')
    copy('a', '/app/appended')
    os.close(os.open('/app/replaced', os.O_WRONLY | os.O_TRUNC))
    copy('a', '/app/replaced')
    copy('/app/appended', 'first-saw-appended')
    copy('/app/replaced', 'first-saw-replaced')
    copy('/app/untouched', 'first-saw-untouched')
    os.close(os.open('/app/opened', os.O_RDWR))
    copy('d', '/volume/file')


def in_the_second():
    copy('b', '/app/own')
    copy('/app/own', 'second-saw-own')
    copy('/app/appended', 'second-saw-appended')
    copy('/volume/file', 'second-saw-volume')


def two_from_one_image(first, second):
    os.makedirs('image/app')
    os.mkdir('volume')
    put('volume/file', b'')
    for name in 'appended', 'opened', 'replaced', 'untouched':
        copy('c', f'image/app/{name}')
    contain('first', first, in_the_first)
    contain('second', second, in_the_second)
    copy('first/upper/app/own', 'host-saw-upper')
    copy('first/upper/app/appended', 'host-saw-copied-up')
    copy('first/upper/app/opened', 'host-saw-only-opened')
    copy('image/app/appended', 'host-saw-lower')
    copy('volume/file', 'host-saw-volume')
