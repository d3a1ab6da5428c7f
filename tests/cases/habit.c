/* Has its habits, and with an argument does something that it never does without:
 * `odd` makes a few other calls, `wild` many, `signal` takes signals in mid-call, and `wait` does
 * what `odd` does once it has read a line. */

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static int lines[2];

static void on_signal(int number)
{
    if (write(lines[1], "x", 1) != 1)
        _exit(1);
}

/* The read is interrupted, or its byte is there by then. */
static int take_signal(int is_late)
{
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    struct timespec pause = {.tv_nsec = 50000000};
    char byte;
    if (pipe(lines) || sigaction(SIGUSR1, &action, NULL))
        return 1;
    pid_t parent = getpid();
    if (!is_late)
        pause.tv_nsec = 0;
    if (!fork()) {
        syscall(SYS_nanosleep, &pause, NULL);
        _exit(kill(parent, SIGUSR1));
    }
    return read(lines[0], &byte, 1) != 1 || wait(NULL) < 0;
}

int main(int count, char **words)
{
    const char *how = count > 1 ? words[1] : "";
    char byte;
    for (int round = 0; round < 10; round++) {
        int from = open("a", O_RDONLY), to = open("out", O_WRONLY | O_CREAT, 0600);
        if (read(from, &byte, 1) != 1 || write(to, &byte, 1) != 1)
            return 1;
        close(from), close(to);
    }
    if (take_signal(!strcmp(how, "signal")))
        return 1;
    if (read(0, &byte, !strcmp(how, "wait")) < 0)
        return 1;
    if (!strcmp(how, "odd") || !strcmp(how, "wait"))
        chmod("out", 0700);
    for (int round = 0; round < 40 && !strcmp(how, "wild"); round++)
        getppid();
    return 0;
}
