/* A library for LD_PRELOAD that shifts a process's wall clock by $SKEW seconds. The fleet tests use
 * it to simulate a host whose clock is wrong. */
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *time)
{
    int result = syscall(SYS_clock_gettime, clock, time);
    if (!result && clock == CLOCK_REALTIME)
        time->tv_sec += atol(getenv("SKEW"));
    return result;
}
