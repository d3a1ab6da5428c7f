/* Calls that name their file: rename, link, unlink, chmod and their kind.
 *
 * No tracepoint offers their dentry, so names are read from the caller's memory, and are not to be
 * trusted. Where there is no witness, ingest has only the name to go by. */
#pragma once

#include "file.h"
#include "witness.h"

#define FOLLOWS_UNLESS(index) (args->at[index] & AT_SYMLINK_NOFOLLOW ? 0 : BY_NAME_FOLLOWS)

/* Sets `change` to 0 for a call that is not recorded. A symlink's target is its second name. */
SUBPROGRAM int parse_named_call(struct named_call *call, const struct args *args)
{
    if (!call || !args)
        return 0;
    call->first = HERE(0);
    switch (args->number) {
    case SYS_RENAME:
        call->change = CHANGE_RENAME, call->second = HERE(1);
        break;
    case SYS_RENAMEAT:
    case SYS_RENAMEAT2:
        call->change = CHANGE_RENAME, call->first = UNDER(0), call->second = UNDER(2);
        if (args->number == SYS_RENAMEAT2 && (args->at[4] & RENAME_EXCHANGE))
            call->change = CHANGE_EXCHANGE;
        break;
    case SYS_LINK:
        call->change = CHANGE_LINK, call->second = HERE(1);
        break;
    case SYS_LINKAT:
        call->change = CHANGE_LINK, call->first = UNDER(0), call->second = UNDER(2);
        call->flags = args->at[4] & AT_SYMLINK_FOLLOW ? BY_NAME_FOLLOWS : 0;
        break;
    case SYS_SYMLINK:
        call->change = CHANGE_SYMLINK, call->first = HERE(1), call->second = HERE(0);
        break;
    case SYS_SYMLINKAT:
        call->change = CHANGE_SYMLINK, call->first = UNDER(1), call->second = HERE(0);
        break;
    case SYS_UNLINK:
        call->change = CHANGE_UNLINK;
        break;
    case SYS_UNLINKAT:
        call->change = args->at[2] & AT_REMOVEDIR ? 0 : CHANGE_UNLINK, call->first = UNDER(0);
        break;
    case SYS_TRUNCATE:
        call->change = CHANGE_TRUNCATE, call->flags = BY_NAME_FOLLOWS;
        break;
    case SYS_CHMOD:
        call->change = CHANGE_CHMOD, call->flags = BY_NAME_FOLLOWS;
        break;
    case SYS_FCHMODAT:
    case SYS_FCHMODAT2:
        call->change = CHANGE_CHMOD, call->first = UNDER(0);
        call->flags = args->number == SYS_FCHMODAT ? BY_NAME_FOLLOWS : FOLLOWS_UNLESS(3);
        break;
    case SYS_CHOWN:
    case SYS_LCHOWN:
        call->change = CHANGE_CHOWN, call->flags = args->number == SYS_CHOWN ? BY_NAME_FOLLOWS : 0;
        break;
    case SYS_FCHOWNAT:
        call->change = CHANGE_CHOWN, call->first = UNDER(0), call->flags = FOLLOWS_UNLESS(4);
        break;
    case SYS_SETXATTR:
    case SYS_REMOVEXATTR:
    case SYS_UTIME:
    case SYS_UTIMES:
        call->flags = BY_NAME_FOLLOWS;
        /* Falls through. */
    case SYS_LSETXATTR:
    case SYS_LREMOVEXATTR:
        call->change = CHANGE_ATTRIBUTE;
        break;
    case SYS_SETXATTRAT:
    case SYS_REMOVEXATTRAT:
        call->change = CHANGE_ATTRIBUTE, call->first = UNDER(0), call->flags = FOLLOWS_UNLESS(2);
        break;
    case SYS_FILE_SETATTR:
        call->change = CHANGE_ATTRIBUTE, call->first = UNDER(0), call->flags = FOLLOWS_UNLESS(4);
        break;
    case SYS_UTIMENSAT:
    case SYS_FUTIMESAT:
        call->change = CHANGE_ATTRIBUTE, call->first = UNDER(0);
        call->flags = args->number == SYS_FUTIMESAT ? BY_NAME_FOLLOWS : FOLLOWS_UNLESS(3);
        break;
    case SYS_MKNOD:
        call->change = CHANGE_CREATE;
        break;
    case SYS_MKNODAT:
        call->change = CHANGE_CREATE, call->first = UNDER(0);
        break;
    }
    return 0;
}

static __always_inline void enter_by_name(struct thread *thread)
{
    struct call *call = &thread->call;
    call->family = CALL_BY_NAME;
    call->witnesses[0].key = call->witnesses[1].key = 0;
    call->witnessed_filesystem = call->overlaid = 0;
    call->saw_folder = false;
    call->start_ns = clock(thread);
    if (!has_witnesses)
        raise_unknown_file();
}

#define PROC_SELF 0x65732f636f72702f /* "/proc/se" */
#define SELF_FD 0x2f64662f666c       /* "lf/fd/" */

/* The descriptor that a name stands for, if it is empty or in /proc/self/fd. Else -1. */
SUBPROGRAM int named_descriptor(u64 text, int folder, bool follows)
{
    u64 words[3] = {};
    long len = bpf_probe_read_user_str(words, sizeof(words) - 1, (void *)text);
    /* Older kernels count an empty name as 0 bytes. */
    if (len == 0 || len == 1)
        return folder;
    if (!follows || words[0] != PROC_SELF || (words[1] << 16 >> 16) != SELF_FD)
        return -1;
    int fd = 0;
    for (u64 rest = words[1] >> 48 | words[2] << 16, at = 0; rest && at < 8; rest >>= 8, at++) {
        u8 digit = rest - '0';
        if (digit > 9)
            return -1;
        fd = fd * 10 + digit;
    }
    return fd;
}

/* Where the kernel shows no witness, a descriptor is as good. */
static __always_inline void witness_descriptor(struct witness *witness,
                                               const struct named_call *named)
{
    int fd =
        named_descriptor(named->first.text, named->first.folder, named->flags & BY_NAME_FOLLOWS);
    kptr inode = fd < 0 ? 0 : PEEK(file, file_at(fd), f_inode);
    if (type_of(inode) == S_IFREG)
        *witness = (struct witness){witness_key(inode), inode};
}

SUBPROGRAM int exit_by_name(struct thread *thread, struct process *process, const struct args *args)
{
    if (!thread || !process || !args)
        return 0;
    struct named_call *named = &thread->named;
    *named = (struct named_call){};
    parse_named_call(named, args);
    if (!named->change)
        return 0;
    struct call *call = &thread->call;
    struct witness *witness = call->witnesses;
    if (!has_witnesses)
        witness_descriptor(witness, named);
    struct state *state = state_of(witness->key);
    u64 end_ns = clock(thread);
    if (!witness->key) {
        /* Other calls update the folder above their file, whether or not the file is seen. */
        bool may_be_on_folder =
            (named->change >= CHANGE_CHMOD && named->change <= CHANGE_EXCHANGE) ||
            named->change == CHANGE_ATTRIBUTE;
        if (call->saw_folder && may_be_on_folder)
            named->flags |= BY_NAME_FOLDER;
        else if (has_witnesses && named->change != CHANGE_SYMLINK)
            raise_unknown_file();
    } else if (state && named->change == CHANGE_TRUNCATE && !args->at[1]) {
        if (start_new_life(thread, state, real_inode(witness->inode)))
            named->flags |= BY_NAME_EMPTIED;
        end_ns = thread->last_ns;
        raise_object(state, real_inode(witness->inode));
    }
    bool keeps_private = named->change == CHANGE_UNLINK || named->change == CHANGE_CHMOD ||
                         named->change == CHANGE_CHOWN || named->change == CHANGE_ATTRIBUTE;
    if (keeps_private && hold(thread, process, witness->key,
                              held_event(TAG_CHANGE, named->change, false), call->start_ns))
        return 0;
    release(witness[0].key);
    release(witness[1].key);
    struct lane *lane = begin(thread, process, EVENT_OUTPUT, call->start_ns);
    if (!lane)
        return 0;
    put_head(lane, TAG_BY_NAME, call->start_ns);
    put_int(lane, end_ns - call->start_ns);
    put_byte(lane, named->change);
    put_byte(lane, named->flags);
    put_name(lane, named->first);
    kptr near = 0;
    if (named->change == CHANGE_SYMLINK) {
        put_user_text(lane, named->second.text);
    } else if (named->second.text) {
        put_name(lane, named->second);
        near = mount_of(start_of_name(named->second));
    }
    put_byte(lane, (witness[0].key != 0) + (witness[1].key != 0));
    put_witness(lane, witness[0].key, witness[0].inode, near);
    put_witness(lane, witness[1].key, witness[1].inode, near);
    /* In an overlay the call has copied its files up. */
    if (named->change != CHANGE_UNLINK) {
        put_witnessed_copy_up(lane, witness, witness[0].inode, end_ns);
        put_witnessed_copy_up(lane, witness,
                              call->overlaid == witness[0].inode ? 0 : call->overlaid, end_ns);
        put_witnessed_copy_up(lane, witness + 1, witness[1].inode, end_ns);
    }
    finish(lane);
    return 0;
}
