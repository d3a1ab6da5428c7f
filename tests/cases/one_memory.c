/*
 * Passes a token between two processes that share an address space, for the cases in memory.py.
 *
 *   one_memory parent-reads|child-reads|vfork SOURCE
 *
 * One process reads the token from SOURCE, and the other writes it to `out`.
 */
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

static int load_token(void *source)
{
    char byte;

    if (read(open(source, O_RDONLY), &byte, 1) != 1)
        return 1;
    token = byte;
    return 0;
}

static int save_token(void *unused)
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
        clone(save_token, stack + sizeof(stack), CLONE_VM | SIGCHLD, NULL);
        return load_token(source) || wait(&status) < 0 || status;
    }
    if (!strcmp(mode, "child-reads"))
        clone(load_token, stack + sizeof(stack), CLONE_VM | SIGCHLD, source);
    else if (!vfork())
        _exit(load_token(source));
    return wait(&status) < 0 || status || save_token(NULL);
}
