/*
 * Floods the recorder with events, for tests/e2e/overload.rs.
 *
 *   flood MODE PREFIX   floods until `stop` exists, and meanwhile makes up to 120 copies of `b`
 *   flood               goes just over its share of a 256 KiB ring buffer, and ends
 *
 * MODE is `data` (reads and writes), `names` (chmod calls) or `forks` (chmod calls in children).
 * The names of the files that it creates start with PREFIX. The files `b`, `c` and `d` come from
 * the test's fixture.
 */

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define COPIES 120

static int create_file(const char *prefix, const char *name, int number)
{
    char path[100];
    snprintf(path, sizeof(path), "%s-%s%d", prefix, name, number);
    return open(path, O_WRONLY | O_CREAT, 0600);
}

static void copy_byte(int from, int to)
{
    char byte;
    if (pread(from, &byte, 1, 0) != 1 || pwrite(to, &byte, 1, 0) != 1)
        _exit(1);
}

int main(int argc, char **argv)
{
    for (int step = 0; step < 450 && argc == 1; step++)
        chmod("d", 0600);
    if (argc != 3)
        return argc == 1 ? 0 : 2;
    const char *mode = argv[1];
    const char *prefix = argv[2];
    int in = open("c", O_RDONLY);
    int out = create_file(prefix, "noise", 0);
    for (int round = 0; access("stop", F_OK); round++) {
        for (int turn = 0; turn < 100; turn++) {
            int is_child = !strcmp(mode, "forks") && !fork();
            for (int step = 0; step < 20 && !strcmp(mode, "data"); step++)
                copy_byte(in, out);
            /* Unlike reads and writes, these calls cannot be reduced to an interval. */
            for (int step = 0; step < 20 && (is_child || !strcmp(mode, "names")); step++)
                chmod("d", 0600);
            if (is_child)
                _exit(0);
            wait(NULL);
        }
        if (round < COPIES) {
            int from = open("b", O_RDONLY);
            int to = create_file(prefix, "own", round);
            copy_byte(from, to);
            close(from);
            close(to);
        }
    }
    return 0;
}
