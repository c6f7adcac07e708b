/* The JVM leaves the process as the program expects it. */
#include <dlfcn.h>
#include <locale.h>
#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "check.h"

static ncclComm_t comm;
static volatile int *volatile nowhere;

static void begin(void) {
  OK(ncclCommInitAll(&comm, 1, NULL));
  check_member(comm, 0, 1);
}

/* Java makes faults of its own as it runs and compiles, and collects garbage. */
static void keep_java_busy(int calls) {
  for (int i = 0, data; i < calls; i++) {
    ncclBcast(&data, 1, ncclInt, i % 2, comm, NULL);
  }
}

SCENARIO(no_jvm_yet) {
  int version;
  OK(ncclGetVersion(&version));
  CHECK(version == NCCL_VERSION_CODE && version == NCCL_VERSION(NCCL_MAJOR, NCCL_MINOR, NCCL_PATCH));
  CHECK(strcmp(ncclGetErrorString(ncclSuccess), "no error") == 0);
  CHECK(strcmp(ncclGetLastError(NULL), "") == 0);
  OK(ncclGroupStart());
  OK(ncclGroupEnd());
  CHECK(dlopen("libjvm.so", RTLD_LAZY | RTLD_NOLOAD) == NULL);
  begin();
  CHECK(dlopen("libjvm.so", RTLD_LAZY | RTLD_NOLOAD) != NULL);
}

static int descend(int kilobytes) {
  volatile char frame[1024] = {1};
  return kilobytes == 0 ? 0 : descend(kilobytes - 1) + frame[0];
}

SCENARIO(untouched) {
  struct sigaction action;
  struct rlimit stack;
  begin();
  CHECK(strcmp(setlocale(LC_ALL, NULL), "C") == 0);
  for (int *s = (int[]){SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGCHLD, 0}; *s; s++) {
    sigaction(*s, NULL, &action);
    CHECK(action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN);
  }
  getrlimit(RLIMIT_STACK, &stack);
  int depth = (stack.rlim_cur > 8 << 20 ? 8 << 20 : stack.rlim_cur) / 1024 * 3 / 4;
  CHECK(descend(depth) == depth);
}

SCENARIO(crash) {
  begin();
  *nowhere = 0;
}

static void on_fault(int signal) { _exit(signal == SIGSEGV ? 77 : 1); }

/* Exits with 77: the handler sees the program's fault and none of the JVM's. */
SCENARIO(late_handler) {
  begin();
  sigaction(SIGSEGV, &(struct sigaction){.sa_handler = on_fault}, NULL);
  usleep(20000);
  keep_java_busy(100000);
  puts("survived");
  fflush(stdout);
  *nowhere = 0;
}

SCENARIO(forks) {
  begin();
  for (int i = 0, status; i < 20; i++) {
    if (fork() == 0) {
      RETURNS(ncclInvalidUsage, ncclCommCount(comm, &status));
      SAYS("forked");
      exit(0);
    }
    CHECK(wait(&status) > 0 && status == 0);
  }
  check_member(comm, 0, 1);
}

static pthread_t watchdog;
static volatile bool stop;

static void *watch(void *unused) {
  while (!stop) {
    OK(settle(comm));
    keep_java_busy(10);
  }
  return unused;
}

static void clean_up(void) {
  usleep(200000);
  stop = true;
  pthread_join(watchdog, NULL);
  OK(ncclCommDestroy(comm));
  puts("cleaned up");
}

/* Exits with 42, through a handler that runs after the JVM's end, as a static destructor does. */
SCENARIO(busy_exit) {
  atexit(clean_up);
  begin();
  CHECK(pthread_create(&watchdog, NULL, watch, NULL) == 0);
  usleep(100000);
  exit(42);
}

SCENARIO(no_start) {
  ncclUniqueId id;
  RETURNS(ncclSystemError, ncclGetUniqueId(&id));
  RETURNS(ncclSystemError, ncclCommInitAll(&comm, 1, NULL));
  puts(ncclGetLastError(NULL));
}
