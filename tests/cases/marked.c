/* Writes a token from its own executable to `out`. The cases in files.py put the token in place of
 * the question mark in a copy of the binary. */
#include <fcntl.h>
#include <unistd.h>

static char mark[] = "<token>?";

int main(void)
{
    return write(open("out", O_WRONLY), &mark[sizeof(mark) - 2], 1) != 1;
}
