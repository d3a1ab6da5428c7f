/* Floods the recorder until there is a file named `stop`, and makes up to 120 copies of `b`
 * meanwhile. Its arguments are how (data, names or forks) and a prefix for its files. With
 * none, it goes just over its share of a 256 KiB ring, and ends. */

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define COPIES 120

static int create(const char *prefix, const char *name, int number)
{
    char path[100];
    snprintf(path, sizeof(path), "%s-%s%d", prefix, name, number);
    return open(path, O_WRONLY | O_CREAT, 0600);
}

static void copy(int from, int to)
{
    char byte;
    if (pread(from, &byte, 1, 0) != 1 || pwrite(to, &byte, 1, 0) != 1)
        _exit(1);
}

int main(int count, char **words)
{
    for (int step = 0; step < 450 && count == 1; step++)
        chmod("d", 0600);
    if (count != 3)
        return count == 1 ? 0 : 2;
    int in = open("c", O_RDONLY), out = create(words[2], "noise", 0);
    for (int round = 0; access("stop", F_OK); round++) {
        for (int turn = 0; turn < 100; turn++) {
            int is_child = !strcmp(words[1], "forks") && !fork();
            for (int step = 0; step < 20 && !strcmp(words[1], "data"); step++)
                copy(in, out);
            /* No interval can stand for these. */
            for (int step = 0; step < 20 && (is_child || !strcmp(words[1], "names")); step++)
                chmod("d", 0600);
            if (is_child)
                _exit(0);
            wait(NULL);
        }
        if (round < COPIES) {
            int from = open("b", O_RDONLY), to = create(words[2], "own", round);
            copy(from, to);
            close(from), close(to);
        }
    }
    return 0;
}
