/* Two processes in one address space. One reads the file named last; the other writes `out`. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static atomic_char token;
static char stack[1 << 16] __attribute__((aligned(16)));

static int load(void *source)
{
    char byte;

    if (read(open(source, O_RDONLY), &byte, 1) != 1)
        return 1;
    token = byte;
    return 0;
}

static int save(void *unused)
{
    alarm(120);
    while (!token)
        usleep(1000);
    char byte = token;
    return write(open("out", O_WRONLY), &byte, 1) != 1;
}

int main(int argc, char **argv)
{
    char *mode = argv[1], *source = argv[2];
    int status = 1;

    if (!strcmp(mode, "parent-reads")) {
        clone(save, stack + sizeof(stack), CLONE_VM | SIGCHLD, NULL);
        return load(source) || wait(&status) < 0 || status;
    }
    if (!strcmp(mode, "child-reads"))
        clone(load, stack + sizeof(stack), CLONE_VM | SIGCHLD, source);
    else if (!vfork())
        _exit(load(source));
    return wait(&status) < 0 || status || save(NULL);
}
