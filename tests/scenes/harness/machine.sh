# shellcheck shell=bash
# These functions give the world and each host a file system of its own.

# The stage is a folder in memory that all machines of a scene share. It goes when the scene ends.
STAGE=/run/stage

fail() { echo "$0: $*" >&2; exit 2; }

namespaces() { readlink /proc/self/ns/{mnt,net,uts}; }

# OUTER lists the namespaces that the caller came from.
require_own_namespaces() {
  if [ -z "${OUTER:-}" ] || namespaces | grep -qxF "$OUTER"; then
    fail "this runs only in namespaces of its own"
  fi
}

# Whatever writes to /etc and the like calls this first.
require_private_machine() {
  require_own_namespaces
  [ /etc -ef "$STAGE/$(hostname)/etc" ] || fail "/etc is still that of the real machine"
}

# Covers /run with an empty folder, and makes the working directory the stage.
carry_stage_to_new_run() {
  require_own_namespaces
  mount -n -t tmpfs -o mode=755 run /run
  mkdir $STAGE
  mount -n --no-canonicalize --rbind . $STAGE
  cd /
}

make_devices() (
  mkdir /run/dev
  mount -n -t tmpfs -o mode=755 dev /run/dev
  cd /run/dev || exit
  for device in null:1:3 zero:1:5 random:1:8 urandom:1:9 tty:5:0; do
    IFS=: read -r name major minor <<<"$device"
    mknod -m 666 "$name" c "$major" "$minor"
  done
  mkdir -m 1777 pts shm
  mount -n -t devpts -o newinstance,ptmxmode=666,gid=5,mode=620 pts pts
  ln -s pts/ptmx /proc/self/fd .
  ln -s fd/0 stdin
  ln -s fd/1 stdout
  ln -s fd/2 stderr
  mount -n --rbind /run/dev /dev
)

# Covers every folder that a server writes to. The programs in /usr remain the real machine's.
# The files lie in OUT, so that they are on a disk, and can be looked at afterwards.
make_machine() {
  local root=$STAGE/out/machines/$1 name
  require_own_namespaces
  mkdir -p "$root"/{etc,home,root,opt,srv,tmp,usr/local/bin} \
    "$root"/var/{backups,cache,lib,log,mail,spool,tmp}
  for name in alternatives bash.bashrc debian_version gai.conf host.conf inputrc ld.so.cache \
    localtime login.defs mime.types nsswitch.conf os-release pam.d php profile protocols \
    python3 security services shells skel terminfo; do
    [ ! -e /etc/$name ] || cp -a /etc/$name "$root/etc/"
  done
  [ "$1" != world ] || cp -r /etc/nginx $STAGE/nginx
  cp -r --no-preserve=mode $STAGE/harness/files/. "$root"
  ln -s "out/machines/$1" "$STAGE/$1"
  for name in etc home root opt srv tmp usr/local var; do mount -n --bind "$root/$name" /$name; done
  hostname "$1"
  require_private_machine
  hash -r
  chmod 1777 /tmp /var/tmp
  ln -s /run /var/run
  make_devices
  printf '%s\n' root:x:0:0:root:/root:/bin/bash www-data:x:33:33::/var/www:/usr/sbin/nologin \
    sshd:x:101:65534::/run/sshd:/usr/sbin/nologin \
    nobody:x:65534:65534::/nonexistent:/usr/sbin/nologin >/etc/passwd
  printf '%s\n' root:x:0: tty:x:5: dip:x:30: www-data:x:33: utmp:x:43: nogroup:x:65534: \
    "crontab:x:$(stat -c %g /usr/bin/crontab):" >/etc/group
}
