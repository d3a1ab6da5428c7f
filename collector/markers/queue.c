/* An example of unit markers. `queue FROM TO [FROM TO]...` reads every FROM into a queue, and then
 * writes every TO. Without markers, each output would seem to depend on all the inputs.
 *
 *   cc queue.c -o queue
 *   backtrail record -- ./queue a out-a b out-b
 *   backtrail back out-b --granularity unit      # finds b, and not a
 */
#include <stdio.h>

#include "backtrail.h"

#define MAX_JOBS 16

static struct job {
    char data[4096];
    size_t len;
} queue[MAX_JOBS];

/* Reads a file into a job. Returns 0 on success. */
static int read_job(struct job *job, const char *path)
{
    FILE *file = fopen(path, "r");
    if (!file)
        return -1;
    job->len = fread(job->data, 1, sizeof(job->data), file);
    backtrail_store(job);
    return fclose(file);
}

/* Writes a job's data to a file. Returns 0 on success. */
static int write_job(const struct job *job, const char *path)
{
    FILE *file = fopen(path, "w");
    if (!file)
        return -1;
    backtrail_load(job);
    fwrite(job->data, 1, job->len, file);
    return fclose(file);
}

int main(int argc, char **argv)
{
    int jobs = (argc - 1) / 2;
    int failed = jobs > MAX_JOBS;
    for (int i = 0; i < jobs && !failed; i++) {
        backtrail_enter();
        failed = read_job(&queue[i], argv[1 + 2 * i]);
    }
    for (int i = 0; i < jobs && !failed; i++) {
        backtrail_enter();
        failed = write_job(&queue[i], argv[2 + 2 * i]);
    }
    backtrail_leave();
    return failed != 0;
}
