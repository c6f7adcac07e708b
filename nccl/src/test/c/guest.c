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
  OK(ncclGroupStart());
  OK(ncclCommFinalize(comm));
  OK(ncclGroupEnd());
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

static pthread_t waiters[2];

static void *wait_in_call(void *data) {
  CHECK(ncclAllReduce(data, data, 1, ncclInt, ncclSum, comm, NULL) != ncclSuccess);
  return NULL;
}

static void *wait_in_init(void *id) {
  ncclComm_t never;
  CHECK(ncclCommInitRank(&never, 2, *(ncclUniqueId *)id, 0) != ncclSuccess);
  return NULL;
}

static void abort_and_join(void) {
  OK(ncclCommAbort(comm));
  for (int i = 0; i < 2; i++) pthread_join(waiters[i], NULL);
  puts("joined");
}

/* Exits with 42, though a late handler joins threads that wait for a peer who never comes. */
SCENARIO(blocked_exit) {
  ncclComm_t comms[2];
  ncclUniqueId id;
  atexit(abort_and_join);
  OK(ncclCommInitAll(comms, 2, NULL));
  OK(ncclGetUniqueId(&id));
  comm = comms[0];
  CHECK(pthread_create(&waiters[0], NULL, wait_in_call, numbers(1, 0)) == 0);
  CHECK(pthread_create(&waiters[1], NULL, wait_in_init, &id) == 0);
  usleep(500000);
  exit(42);
}

static void *fail_loudly(void *data) {
  OK(ncclAllReduce(data, data, 1, ncclInt, ncclSum, comm, NULL));
  return NULL;
}

static void linger(void) { usleep(100000); }

/* Exits with 42: a thread that takes any error for fatal does not get in first with its status. */
SCENARIO(strict_exit) {
  ncclComm_t comms[2];
  atexit(linger);
  OK(ncclCommInitAll(comms, 2, NULL));
  comm = comms[0];
  CHECK(pthread_create(&waiters[0], NULL, fail_loudly, numbers(1, 0)) == 0);
  usleep(500000);
  exit(42);
}

SCENARIO(no_start) {
  ncclUniqueId id;
  signal(SIGUSR2, on_fault);
  RETURNS(ncclSystemError, ncclGetUniqueId(&id));
  RETURNS(ncclSystemError, ncclCommInitAll(&comm, 1, NULL));
  CHECK(signal(SIGUSR2, SIG_DFL) == on_fault);
  puts(ncclGetLastError(NULL));
}
