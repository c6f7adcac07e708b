/* The JVM leaves the process as the program expects it. */
#include <dlfcn.h>
#include <errno.h>
#include <locale.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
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

static volatile sig_atomic_t caught;

static void count_signal(int signal) { caught += signal != 0; }

/* Like signal(), about which libjsig prints a warning. */
static sighandler_t set_action(int signal, sighandler_t handler) {
  struct sigaction old;
  CHECK(sigaction(signal, &(struct sigaction){.sa_handler = handler}, &old) == 0);
  return old.sa_handler;
}

static void write_to_closed_pipe(void) {
  int ends[2];
  CHECK(pipe(ends) == 0 && close(ends[0]) == 0);
  CHECK(write(ends[1], "x", 1) == -1 && errno == EPIPE);
}

/* Ends by SIGPIPE. */
SCENARIO(pipe_default) {
  set_action(SIGPIPE, SIG_DFL);
  begin();
  write_to_closed_pipe();
}

/* Ends by SIGXFSZ, after each other action that SIGPIPE can have. */
SCENARIO(write_signals) {
  set_action(SIGPIPE, SIG_IGN);
  set_action(SIGXFSZ, SIG_DFL);
  begin();
  write_to_closed_pipe();
  CHECK(system("kill -PIPE $$") == 0); /* a child inherits an ignore */
  CHECK(set_action(SIGPIPE, count_signal) == SIG_IGN);
  keep_java_busy(10);
  write_to_closed_pipe();
  printf("caught %d\n", caught);
  fflush(stdout);
  FILE *file = tmpfile();
  setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
  setrlimit(RLIMIT_FSIZE, &(struct rlimit){1 << 20, 1 << 20});
  CHECK(ftruncate(fileno(file), 2 << 20) == -1);
}

/* Shuts down the sending side of every TCP connection, so that jccl's next write gets EPIPE. */
static void write_to_shut_socket(int rank, int size, ncclUniqueId id) {
  int data = 0;
  ncclComm_t own;
  OK(ncclCommInitRank(&own, size, id, rank));
  OK(ncclAllReduce(&data, &data, 1, ncclInt, ncclSum, own, NULL));
  for (int socket = 3, protocol; rank == 0 && socket < 256; socket++) {
    socklen_t bytes = sizeof protocol;
    if (getsockopt(socket, SOL_SOCKET, SO_PROTOCOL, &protocol, &bytes) == 0 &&
        protocol == IPPROTO_TCP) {
      shutdown(socket, SHUT_WR);
    }
  }
  CHECK(ncclAllReduce(&data, &data, 1, ncclInt, ncclSum, own, NULL) != ncclSuccess);
  OK(ncclCommAbort(own));
}

/* A handler from before the JVM sees the program's SIGPIPE, and none of jccl's. */
SCENARIO(pipe_handler) {
  set_action(SIGPIPE, count_signal);
  setenv("NCCL_SHM_DISABLE", "1", true);
  in_processes(2, write_to_shut_socket);
  CHECK(caught == 0);
  write_to_closed_pipe();
  printf("caught %d\n", caught);
}

SCENARIO(own_epipe) {
  set_action(SIGPIPE, SIG_DFL);
  setenv("NCCL_SHM_DISABLE", "1", true);
  in_processes(2, write_to_shut_socket);
}

static int lifeline[2];

static _Noreturn void await_end_of_test(void) {
  close(lifeline[1]);
  poll(&(struct pollfd){.fd = lifeline[0], .events = POLLIN}, 1, 60000);
  _exit(0);
}

/* Dies, and leaves a child that has all its descriptors until the test's own process has ended.
 * The system call runs no fork handler. */
static void *die_with_child(void *unused) {
  if (syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0) == 0) await_end_of_test();
  raise(SIGKILL);
  return unused;
}

static void outlive_peer(int rank, int size, ncclUniqueId id) {
  int data = 0;
  OK(ncclCommInitRank(&comm, size, id, rank));
  OK(ncclAllReduce(&data, &data, 1, ncclInt, ncclSum, comm, NULL));
  if (rank == 1) die_with_child(NULL);
  RETURNS(ncclRemoteError, ncclAllReduce(&data, &data, 1, ncclInt, ncclSum, comm, NULL));
  SAYS("died");
}

SCENARIO(death_with_child) {
  CHECK(pipe(lifeline) == 0);
  in_processes(2, outlive_peer);
}

/* Where this user may not make a pid namespace, the rank stays in the test's. */
static void outlive_peer_elsewhere(int rank, int size, ncclUniqueId id) {
  if (rank == 1 && unshare(CLONE_NEWPID) == 0) {
    if (fork() != 0) _exit(0);
    if (fork() != 0) await_end_of_test(); /* the end of pid 1 would kill the rank's child too */
  }
  outlive_peer(rank, size, id);
}

SCENARIO(death_in_pid_namespace) {
  CHECK(pipe(lifeline) == 0);
  in_processes(2, outlive_peer_elsewhere);
}

static bool has_local_connection(void) {
  for (int socket = 3; socket < 256; socket++) {
    struct sockaddr_un peer;
    socklen_t bytes = sizeof peer;
    /* An abstract name, which only the listener of rank 0 has here. */
    if (getpeername(socket, (struct sockaddr *)&peer, &bytes) == 0 && peer.sun_family == AF_UNIX &&
        bytes > sizeof peer.sun_family && peer.sun_path[0] == 0) {
      return true;
    }
  }
  return false;
}

static void *die_once_met(void *unused) {
  while (!has_local_connection()) usleep(10000);
  sleep(2); /* for the handshake */
  return die_with_child(unused);
}

/* Rank 2 never comes. */
static void outlive_peer_in_init(int rank, int size, ncclUniqueId id) {
  pthread_t killer;
  if (rank == 1) CHECK(pthread_create(&killer, NULL, die_once_met, NULL) == 0);
  RETURNS(ncclRemoteError, ncclCommInitRank(&comm, size + 1, id, rank));
  SAYS("died during init");
}

SCENARIO(death_with_child_in_init) {
  CHECK(pipe(lifeline) == 0);
  in_processes(2, outlive_peer_in_init);
}

SCENARIO(no_start) {
  ncclUniqueId id;
  signal(SIGUSR2, on_fault);
  RETURNS(ncclSystemError, ncclGetUniqueId(&id));
  RETURNS(ncclSystemError, ncclCommInitAll(&comm, 1, NULL));
  CHECK(signal(SIGUSR2, SIG_DFL) == on_fault);
  puts(ncclGetLastError(NULL));
}
