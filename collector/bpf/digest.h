/* Asks the recorder to hash an executable or a script. Hashing here would need a program that can
 * sleep, so the request only says where the file is, and how to tell that it is still the same
 * file. */
#pragma once

#include "event.h"

/* Sends a `struct digest_request` for a file that `task` runs. */
SUBPROGRAM int request_digest(kptr file, kptr task)
{
    kptr inode = real_inode(PEEK(file, file, f_inode));
    u64 key = file_key(inode);
    u64 stamp = content_stamp(inode);
    /* The request is repeated in each window, in case the recorder came too late for the file. */
    struct fact requested = make_fact(FACT_HASHED, 0, key, current_window(), stamp);
    if (type_of(inode) != S_IFREG || is_cached(requested))
        return 0;
    struct cpu_buffer *buffer = claim_buffer(thread_of(bpf_get_current_task_btf()), 0, 0);
    if (!buffer)
        return 0;
    buffer->path_task = task;
    /* The request is built in the buffer's free space, and does not become part of its frame. */
    u64 start = READ_ONCE(buffer->head.len) & (BUFFER_FULL_BYTES - 1);
    struct digest_request *request = (void *)&buffer->data[start];
    request->head.stream = DIGEST_STREAM;
    request->head.sequence = bpf_ktime_get_boot_ns();
    request->key = key;
    request->stamp = stamp;
    request->inode = PEEK(inode, PEEK(file, file, f_inode), i_ino);
    request->size = PEEK(inode, inode, i_size);
    request->ctime_ns = ctime_ns(inode);
    request->pid = pid_of(task);
    request->parent_pid = pid_of(PEEK(task_struct, task, real_parent));
    buffer->head.len += sizeof(*request);
    put_path(buffer, FIELD_AT(file, file, f_path));
    u64 len = (READ_ONCE(buffer->head.len) - start) & (2 * MAX_PATH - 1);
    if (!bpf_ringbuf_output(&ring, request, len, BPF_RB_FORCE_WAKEUP))
        cache_fact(requested);
    buffer->head.len = start;
    end_event(buffer);
    return 0;
}

/* Returns up to the last eight bytes of a path's basename. The kernel has closed a script by the
 * time its interpreter starts. So the script is recognised when the interpreter opens an executable
 * file whose name ends the same way. */
SUBPROGRAM u64 script_name_suffix(u64 name, bool is_in_kernel)
{
    /* The buffer serves only as scratch space. */
    struct cpu_buffer *buffer = claim_buffer(NULL, 0, 0);
    if (!buffer)
        return 0;
    u32 start = buffer->head.len;
    put_u64(buffer, 0);
    if (is_in_kernel)
        put_kernel_text(buffer, name);
    else
        put_user_text(buffer, name);
    /* Step back over the terminating zero and the eight bytes before it. */
    buffer->head.len -= 9;
    u64 last_bytes = *(u64 *)cursor(buffer);
    u64 suffix = 0;
    buffer->head.len = start;
    end_event(buffer);
    /* The top byte is the name's last. Bytes are taken from there until a slash or the start. */
    for (int index = 0; index < 8 && last_bytes >> 56 && last_bytes >> 56 != '/';
         index++, last_bytes <<= 8)
        suffix = suffix << 8 | last_bytes >> 56;
    return suffix;
}
