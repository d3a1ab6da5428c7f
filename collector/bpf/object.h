/* Identifies the object behind a file descriptor: a file, pipe, device, terminal, socket or
 * process. */
#pragma once

#include "socket_key.h"

/* Returns the `struct file` behind a task's descriptor, or 0. */
static __always_inline kptr task_file(kptr task, u32 fd)
{
    kptr table = PEEK(files_struct, PEEK(task_struct, task, files), fdt);
    if (fd >= PEEK(fdtable, table, max_fds))
        return 0;
    return peek_u64(PEEK(fdtable, table, fd) + (u64)fd * sizeof(kptr));
}

static __always_inline kptr current_file(u32 fd)
{
    return task_file(bpf_get_current_task(), fd);
}

/* Returns the first `len` bytes of a file's basename, as a little-endian number. */
static __always_inline u64 basename_prefix(kptr file, u32 len)
{
    u64 word = peek_u64(PEEK(dentry, PEEK(file, file, f_path.dentry), d_name.name));
    return word << (64 - len * 8) >> (64 - len * 8);
}

/* Names as `basename_prefix` returns them. */
#define NAME_EVENTFD 0x6466746e6576655b /* "[eventfd" */
#define NAME_MEM 0x006d656d             /* "mem" and its end */
#define NAME_ENVIRON 0x006e6f7269766e65 /* "environ" and its end */

/* A device number as the kernel stores it, with 20 bits for the minor. */
#define DEVICE(major, minor) ((major) << 20 | (minor))

static __always_inline u32 device_of(kptr file)
{
    return PEEK(inode, PEEK(file, file, f_inode), i_rdev);
}

/* Whether the file is the master side of a pseudoterminal, opened through /dev/ptmx. */
static __always_inline bool is_terminal_master(kptr file)
{
    return device_of(file) == DEVICE(5, 2);
}

/* Returns the `struct tty_struct` behind a file, also through an alias such as /dev/tty. For a
 * master, that is the terminal on its other side. Returns 0 if the file is no terminal. */
static __always_inline kptr terminal_of(kptr file)
{
    u32 major = device_of(file) >> 20;
    /* These majors are ttyACM, ttyUSB, on-chip serial ports and hvc. Below, 4 is tty and ttyS, 5 is
     * /dev/tty, the console and ptmx, and 136 to 143 are pseudoterminals. */
    bool is_serial = major == 166 || major == 188 || major == 204 || major == 229;
    kptr tty_file = PEEK(file, file, private_data);
    if ((major != 4 && major != 5 && (major < 136 || major > 143) && !is_serial) ||
        PEEK(tty_file_private, tty_file, file) != file)
        return 0;
    kptr terminal = PEEK(tty_file_private, tty_file, tty);
    return is_terminal_master(file) ? PEEK(tty_struct, terminal, link) : terminal;
}

static __always_inline bool echoes(kptr file)
{
    return PEEK(tty_struct, terminal_of(file), termios.c_lflag) & ECHO;
}

/* A device has the same key through each node that names it. */
static __always_inline u64 device_node_key(kptr inode)
{
    return make_key(KIND_DEVICE, type_of(inode), PEEK(inode, inode, i_rdev), 0);
}

/* A terminal is two objects: its input, which is typed, and its output, which is printed. */
static __always_inline u64 terminal_key(kptr terminal, bool is_input)
{
    return make_key(KIND_TERMINAL, terminal, is_input, 0);
}

/* Returns the key of a character device that is read or written, or 0 if no data flows through
 * it. */
SUBPROGRAM u64 device_key(kptr file, u32 access)
{
    u32 major = device_of(file) >> 20;
    u32 minor = device_of(file) & 0xfffff;
    /* /dev/null, zero, full, random and urandom pass nothing on. */
    if (major == 1 && (minor == 3 || minor == 5 || (minor >= 7 && minor <= 9)))
        return 0;
    kptr terminal = terminal_of(file);
    if (terminal)
        return terminal_key(terminal, (access == FMODE_READ) != is_terminal_master(file));
    return device_node_key(PEEK(file, file, f_inode));
}

/* Returns the task that has a `struct pid`, or 0. */
static __always_inline kptr task_of_pid(kptr pid)
{
    kptr link = peek_u64(FIELD_AT(pid, pid, tasks));
    return link ? link - OFFSET(task_struct, pid_links) : 0;
}

/* Sets `object` to a task's process. Returns false for no task, and for the caller's own
 * process. */
static __always_inline bool identify_process(struct object *object, kptr task)
{
    *object = (struct object){task ? image_key(task, 0) : 0, task, 0};
    if (object->key == image_key(bpf_get_current_task(), 0))
        object->key = 0;
    return object->key;
}

/* Sets the key of a socket. A read of Unix datagrams gets none, because `on_datagram` identifies
 * each by its sender. */
static __always_inline void identify_socket(struct object *object, u32 access)
{
    kptr sock = sock_of(object->file);
    enum kind kind = socket_kind(sock);
    if (kind == KIND_TCP || kind == KIND_UNIX) {
        object->key = connection_key(sock);
    } else if (kind == KIND_DATAGRAMS && access != FMODE_READ) {
        object->key = datagrams_key(sock);
        object->file = sock;
    } else if (kind == KIND_UDP || kind == KIND_SOCKET) {
        object->key = inode_key(kind, object->inode, 0);
    }
}

/* The slow path of `identify_file`, for everything but pipes and the files of plain filesystems. */
SUBPROGRAM int identify_other(struct object *object, u32 access)
{
    if (!object)
        return 0;
    kptr file = object->file;
    kptr inode = object->inode;
    u64 magic = filesystem_magic(inode);
    u32 type = type_of(inode);
    object->key = 0;
    if (magic == SOCKFS_MAGIC) {
        identify_socket(object, access);
    } else if (magic == ANON_INODE_FS_MAGIC) {
        /* eventfd, epoll and similar files all share one inode. */
        if (basename_prefix(file, 8) == NAME_EVENTFD)
            object->key = make_key(KIND_EVENTFD, PEEK(file, file, private_data), 0, 0);
    } else if (type == S_IFCHR) {
        object->key = device_key(file, access);
    } else if (type == S_IFBLK) {
        object->key = device_node_key(inode);
    } else if (magic == PROC_SUPER_MAGIC &&
               (basename_prefix(file, 4) == NAME_MEM || basename_prefix(file, 8) == NAME_ENVIRON)) {
        kptr pid = PEEK(proc_inode, inode - OFFSET(proc_inode, vfs_inode), pid);
        kptr task = task_of_pid(pid);
        /* The file holds on to the process's memory, which outlasts the thread that it was opened
         * for. */
        if (!task && EXISTS(mm_struct, owner))
            task = PEEK(mm_struct, PEEK(file, file, private_data), owner);
        identify_process(object, task);
    } else if (type == S_IFREG) {
        object->inode = real_inode(inode);
        object->key = file_key(object->inode);
    }
    return 0;
}

/* Sets `object` to what is behind `file`. Returns false if nothing that is recorded flows through
 * it. `access` is the FMODE_ bit that the call needs, or 0. */
static __always_inline bool identify_file(struct object *object, kptr file, u32 access)
{
    object->key = 0;
    if (!file || (PEEK(file, file, f_mode) & access) != access)
        return false;
    kptr inode = PEEK(file, file, f_inode);
    u32 type = type_of(inode);
    u32 magic = filesystem_magic(inode);
    object->file = file;
    object->inode = inode;
    if (type == S_IFIFO)
        object->key = inode_key(KIND_PIPE, inode, 0);
    else if (type == S_IFREG && magic != ANON_INODE_FS_MAGIC && magic != PROC_SUPER_MAGIC &&
             magic != OVERLAYFS_SUPER_MAGIC && magic != BTRFS_SUPER_MAGIC)
        object->key = inode_key(KIND_FILE, inode, 0);
    else
        identify_other(object, access);
    return object->key;
}

/* Whether a call's descriptor alone does not say enough to record a flow through the object; see
 * `indirect.h`. */
static __always_inline bool is_indirect(u64 key)
{
    return kind_of(key) == KIND_PROCESS || kind_of(key) == KIND_UDP;
}

/* Whether the object has a name in a filesystem. */
static __always_inline bool is_file(u64 key)
{
    return key && kind_of(key) < KIND_PROCESS && !is_connection(key);
}

/* Returns the key of the System V object with this id in the task's IPC namespace. */
static __always_inline u64 ipc_key(enum kind kind, kptr task, u32 id)
{
    kptr ipc_ns = PEEK(nsproxy, PEEK(task_struct, task, nsproxy), ipc_ns);
    return make_key(kind, ipc_ns, PEEK(ipc_namespace, ipc_ns, ns.inum), id);
}
