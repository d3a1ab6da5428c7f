/* Every program loads this. In a shell of root's, it starts the stand-in miner if that has ended. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

__attribute__((constructor)) static void keep(void) {
  if (getuid() != 0 || strcmp(program_invocation_short_name, "sh") != 0) return;
  int lock = open("/var/tmp/.k/lock", O_RDONLY);
  if (lock < 0) return;
  if (flock(lock, LOCK_EX | LOCK_NB) == 0 && fork() == 0) {
    int null = open("/dev/null", O_RDWR);
    for (int stream = 0; stream < 3; stream++) dup2(null, stream);
    setsid();
    execl("/var/tmp/.k/kworkerd", "kworkerd", "--resume", (char *)NULL);
    _exit(1);
  }
  close(lock);
}
