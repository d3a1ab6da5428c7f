/*
 * A program on which the tests train a behaviour profile. Without an argument, it always makes
 * the same system calls. An argument makes it deviate:
 *
 *   odd      makes one call that it otherwise never makes
 *   wild     makes many such calls
 *   signal   receives a signal in the middle of a call
 *   wait     does what `odd` does, after it has read a byte from standard input
 */

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static int pipe_fds[2];

static void on_signal(int number)
{
    if (write(pipe_fds[1], "x", 1) != 1)
        _exit(1);
}

/* Reads a byte that the signal handler writes. A delayed signal interrupts the read. Otherwise the
 * byte may be there already. */
static int receive_signal(int is_delayed)
{
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    struct timespec delay = {.tv_nsec = 50000000};
    char byte;
    if (pipe(pipe_fds) || sigaction(SIGUSR1, &action, NULL))
        return 1;
    pid_t parent = getpid();
    if (!is_delayed)
        delay.tv_nsec = 0;
    if (!fork()) {
        syscall(SYS_nanosleep, &delay, NULL);
        _exit(kill(parent, SIGUSR1));
    }
    return read(pipe_fds[0], &byte, 1) != 1 || wait(NULL) < 0;
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    char byte;
    for (int round = 0; round < 10; round++) {
        int from = open("a", O_RDONLY);
        int to = open("out", O_WRONLY | O_CREAT, 0600);
        if (read(from, &byte, 1) != 1 || write(to, &byte, 1) != 1)
            return 1;
        close(from);
        close(to);
    }
    if (receive_signal(!strcmp(mode, "signal")))
        return 1;
    if (read(0, &byte, !strcmp(mode, "wait")) < 0)
        return 1;
    if (!strcmp(mode, "odd") || !strcmp(mode, "wait"))
        chmod("out", 0700);
    for (int round = 0; round < 40 && !strcmp(mode, "wild"); round++)
        getppid();
    return 0;
}
