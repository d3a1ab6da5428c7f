/* Asks the agent to hash a file that is run. That needs a program that can sleep, so all that is
 * done here is to say where the file is, and how to know that it is still the same. */
#pragma once

#include "record.h"

SUBPROGRAM int request_digest(kptr file, kptr task)
{
    kptr inode = real_inode(PEEK(file, file, f_inode));
    u64 key = file_key(inode), stamp = content_stamp(inode);
    /* Asked again in each window, in case the agent came too late. */
    struct fact asked = fact_on(TOPIC_HASHED, 0, key, current_window(), stamp);
    if (type_of(inode) != S_IFREG || is_known(asked))
        return 0;
    struct lane *lane = lane_for(thread_of(bpf_get_current_task_btf()), 0, 0);
    if (!lane)
        return 0;
    lane->viewer = task;
    u64 start = LOAD(lane->head.len) & (LANE_FULL - 1);
    struct digest_request *request = (void *)&lane->data[start];
    request->head.lane = DIGEST_LANE;
    request->head.sequence = bpf_ktime_get_boot_ns();
    request->key = key;
    request->stamp = stamp;
    request->inode = PEEK(inode, PEEK(file, file, f_inode), i_ino);
    request->size = PEEK(inode, inode, i_size);
    request->changed_ns = changed_ns(inode);
    request->pid = pid_of(task);
    request->parent_pid = pid_of(PEEK(task_struct, task, real_parent));
    lane->head.len += sizeof(*request);
    put_path(lane, FIELD_AT(file, file, f_path));
    u64 len = (LOAD(lane->head.len) - start) & (2 * MAX_PATH - 1);
    if (!bpf_ringbuf_output(&ring, request, len, BPF_RB_FORCE_WAKEUP))
        publish(asked);
    lane->head.len = start;
    finish(lane);
    return 0;
}

/* The last eight bytes of a name's last part. The kernel has closed a script when its interpreter
 * starts, so the script is known by the interpreter's opening an executable file of that name. */
SUBPROGRAM u64 script_print(u64 name, bool is_in_kernel)
{
    struct lane *lane = lane_for(NULL, 0, 0);
    if (!lane)
        return 0;
    u32 start = lane->head.len;
    put_word(lane, 0);
    if (is_in_kernel)
        put_kernel_text(lane, name);
    else
        put_user_text(lane, name);
    lane->head.len -= 9;
    u64 end = *(u64 *)cursor(lane), print = 0;
    lane->head.len = start;
    finish(lane);
    for (int at = 0; at < 8 && end >> 56 && end >> 56 != '/'; at++, end <<= 8)
        print = print << 8 | end >> 56;
    return print;
}
