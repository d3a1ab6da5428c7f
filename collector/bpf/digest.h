/* Asks the agent to hash a file that is run. That needs a program that can sleep, so all that is
 * done here is to say where the file is, and how to know that it is still the same. */
#pragma once

#include "record.h"

#define SCRIPT_NAME_WORDS 8

SUBPROGRAM int request_digest(kptr file)
{
    kptr task = bpf_get_current_task(), inode = real_inode(PEEK(file, file, f_inode));
    u64 key = file_key(inode), stamp = content_stamp(inode);
    /* Asked again in each window, in case the agent came too late. */
    struct fact asked = fact_on(TOPIC_HASHED, 0, key, current_window(), stamp);
    struct lane *lane = type_of(inode) != S_IFREG || is_known(asked) ? NULL : lane_for(0, 0);
    if (!lane)
        return 0;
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

/* Of the start of a name. The kernel has closed a script when its interpreter starts, so the script
 * is known by the interpreter's opening the name that it was run by. */
SUBPROGRAM u64 script_print(u64 name, bool is_in_kernel)
{
    u64 words[SCRIPT_NAME_WORDS] = {}, print = 1;
    if (is_in_kernel)
        bpf_probe_read_kernel_str(words, sizeof(words), (void *)name);
    else
        bpf_probe_read_user_str(words, sizeof(words), (void *)name);
    for (int index = 0; index < SCRIPT_NAME_WORDS; index++)
        print = mix(print, words[index]);
    return print;
}
