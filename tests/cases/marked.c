/* Writes to `out` the byte that was put in place of the question mark in its executable. */
#include <fcntl.h>
#include <unistd.h>

static char mark[] = "<token>?";

int main(void)
{
    return write(open("out", O_WRONLY), &mark[sizeof(mark) - 2], 1) != 1;
}
