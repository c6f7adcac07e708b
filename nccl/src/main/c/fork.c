/* Closes a forked child's copies of the library's TCP sockets. The child cannot use the library,
 * and its copies would keep the connections open and hide the parent's death from other
 * machines. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdbool.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Java hides a socket's descriptor, so the library's sockets are recognized by their unusual
 * keep-alive settings. These values must match io.jccl.net.KeepAlive. */
enum { IDLE_SECONDS = 11, INTERVAL_SECONDS = 2, PROBES = 11 };

static bool has_option(int descriptor, int option, int expected) {
  int value;
  socklen_t length = sizeof value;
  return getsockopt(descriptor, IPPROTO_TCP, option, &value, &length) == 0 && value == expected;
}

static void close_if_ours(int descriptor) {
  if (has_option(descriptor, TCP_KEEPIDLE, IDLE_SECONDS) &&
      has_option(descriptor, TCP_KEEPINTVL, INTERVAL_SECONDS) &&
      has_option(descriptor, TCP_KEEPCNT, PROBES)) {
    close(descriptor);
  }
}

/* Returns -1 for "." and "..". */
static int parse_descriptor(const char *name) {
  int number = 0;
  for (; *name >= '0' && *name <= '9'; name++) number = 10 * number + (*name - '0');
  return *name == 0 ? number : -1;
}

/* Uses getdents64, because opendir allocates, which the child of a threaded process must not do. */
static void close_listed_sockets(int folder) {
  _Alignas(struct dirent64) char entries[4096];
  for (long length; (length = syscall(SYS_getdents64, folder, entries, sizeof entries)) > 0;) {
    for (long offset = 0; offset < length;) {
      struct dirent64 *entry = (struct dirent64 *)(entries + offset);
      close_if_ours(parse_descriptor(entry->d_name));
      offset += entry->d_reclen;
    }
  }
}

static void close_sockets(void) {
  int saved = errno;
  int folder = open("/proc/self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  struct rlimit limit;
  if (folder >= 0) {
    close_listed_sockets(folder);
    close(folder);
  } else if (errno == EMFILE && getrlimit(RLIMIT_NOFILE, &limit) == 0) {
    for (rlim_t descriptor = 0; descriptor < limit.rlim_cur; descriptor++) {
      close_if_ours(descriptor);
    }
  }
  errno = saved;
}

__attribute__((constructor)) static void register_fork_handler(void) {
  pthread_atfork(NULL, NULL, close_sockets);
}
