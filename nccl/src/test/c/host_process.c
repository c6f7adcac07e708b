/* Scenarios that check that the embedded JVM does not change how the host process behaves. */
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
static volatile int *volatile null_pointer;

static void init_single_rank(void) {
  OK(ncclCommInitAll(&comm, 1, NULL));
  check_comm(comm, 0, 1);
}

/* Makes calls, so that the JVM compiles, collects garbage and causes faults of its own. */
static void keep_java_busy(int calls) {
  for (int i = 0, data; i < calls; i++) {
    ncclBcast(&data, 1, ncclInt, i % 2, comm, NULL);
  }
}

SCENARIO(no_jvm_yet) {
  int version;
  OK(ncclGetVersion(&version));
  CHECK(version == NCCL_VERSION_CODE &&
        version == NCCL_VERSION(NCCL_MAJOR, NCCL_MINOR, NCCL_PATCH));
  CHECK(strcmp(ncclGetErrorString(ncclSuccess), "no error") == 0);
  CHECK(strcmp(ncclGetLastError(NULL), "") == 0);
  OK(ncclGroupStart());
  OK(ncclGroupEnd());
  CHECK(dlopen("libjvm.so", RTLD_LAZY | RTLD_NOLOAD) == NULL);
  init_single_rank();
  CHECK(dlopen("libjvm.so", RTLD_LAZY | RTLD_NOLOAD) != NULL);
}

static int use_stack(int kilobytes) {
  volatile char frame[1024] = {1};
  return kilobytes == 0 ? 0 : use_stack(kilobytes - 1) + frame[0];
}

SCENARIO(process_state_unchanged) {
  struct sigaction action;
  struct rlimit stack;
  init_single_rank();
  CHECK(strcmp(setlocale(LC_ALL, NULL), "C") == 0);
  for (int *s = (int[]){SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGCHLD, 0}; *s; s++) {
    sigaction(*s, NULL, &action);
    CHECK(action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN);
  }
  getrlimit(RLIMIT_STACK, &stack);
  int depth = (stack.rlim_cur > 8 << 20 ? 8 << 20 : stack.rlim_cur) / 1024 * 3 / 4;
  CHECK(use_stack(depth) == depth);
}

SCENARIO(crash) {
  init_single_rank();
  *null_pointer = 0;
}

static void on_fault(int signal) { _exit(signal == SIGSEGV ? 77 : 1); }

/* Exits with 77: the handler sees the program's fault and none of the JVM's. */
SCENARIO(late_handler) {
  init_single_rank();
  sigaction(SIGSEGV, &(struct sigaction){.sa_handler = on_fault}, NULL);
  usleep(20000);
  keep_java_busy(100000);
  puts("survived");
  fflush(stdout);
  *null_pointer = 0;
}

SCENARIO(forks) {
  init_single_rank();
  for (int i = 0, status; i < 20; i++) {
    if (fork() == 0) {
      RETURNS(ncclInvalidUsage, ncclCommCount(comm, &status));
      LAST_ERROR_HAS("forked");
      exit(0);
    }
    CHECK(wait(&status) > 0 && status == 0);
  }
  check_comm(comm, 0, 1);
}

static pthread_t watchdog;
static volatile bool stop;

static void *watch(void *unused) {
  while (!stop) {
    OK(await_ready(comm));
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

/* Exits with 42, through a handler that runs after the JVM has stopped, as a static destructor
 * does. */
SCENARIO(busy_exit) {
  atexit(clean_up);
  init_single_rank();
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

/* Exits with 42, although an exit handler joins threads that wait for a peer that never arrives. */
SCENARIO(blocked_exit) {
  ncclComm_t comms[2];
  ncclUniqueId id;
  atexit(abort_and_join);
  OK(ncclCommInitAll(comms, 2, NULL));
  OK(ncclGetUniqueId(&id));
  comm = comms[0];
  CHECK(pthread_create(&waiters[0], NULL, wait_in_call, new_sequence(1, 0)) == 0);
  CHECK(pthread_create(&waiters[1], NULL, wait_in_init, &id) == 0);
  usleep(500000);
  exit(42);
}

static void *exit_on_error(void *data) {
  OK(ncclAllReduce(data, data, 1, ncclInt, ncclSum, comm, NULL));
  return NULL;
}

static void delay_exit(void) { usleep(100000); }

/* Exits with 42. A thread that treats any error as fatal must not exit first with its own
 * status. */
SCENARIO(exit_status_kept) {
  ncclComm_t comms[2];
  atexit(delay_exit);
  OK(ncclCommInitAll(comms, 2, NULL));
  comm = comms[0];
  CHECK(pthread_create(&waiters[0], NULL, exit_on_error, new_sequence(1, 0)) == 0);
  usleep(500000);
  exit(42);
}

static volatile sig_atomic_t caught;

static void count_signal(int signal) { caught += signal != 0; }

/* Replaces signal(), for which libjsig prints a warning. */
static sighandler_t set_action(int signal, sighandler_t handler) {
  struct sigaction old;
  CHECK(sigaction(signal, &(struct sigaction){.sa_handler = handler}, &old) == 0);
  return old.sa_handler;
}

static void write_to_closed_pipe(void) {
  int pipe_fds[2];
  CHECK(pipe(pipe_fds) == 0 && close(pipe_fds[0]) == 0);
  CHECK(write(pipe_fds[1], "x", 1) == -1 && errno == EPIPE);
}

/* Ends by SIGPIPE. */
SCENARIO(pipe_default) {
  set_action(SIGPIPE, SIG_DFL);
  init_single_rank();
  write_to_closed_pipe();
}

/* Ends by SIGXFSZ, after checking SIGPIPE both when it is ignored and when it has a handler. */
SCENARIO(write_signals) {
  set_action(SIGPIPE, SIG_IGN);
  set_action(SIGXFSZ, SIG_DFL);
  init_single_rank();
  write_to_closed_pipe();
  CHECK(system("kill -PIPE $$") == 0); /* a child inherits SIG_IGN */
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
  ncclComm_t tcp_comm;
  OK(ncclCommInitRank(&tcp_comm, size, id, rank));
  OK(ncclAllReduce(&data, &data, 1, ncclInt, ncclSum, tcp_comm, NULL));
  for (int socket = 3, protocol; rank == 0 && socket < 256; socket++) {
    socklen_t bytes = sizeof protocol;
    if (getsockopt(socket, SOL_SOCKET, SO_PROTOCOL, &protocol, &bytes) == 0 &&
        protocol == IPPROTO_TCP) {
      shutdown(socket, SHUT_WR);
    }
  }
  CHECK(ncclAllReduce(&data, &data, 1, ncclInt, ncclSum, tcp_comm, NULL) != ncclSuccess);
  OK(ncclCommAbort(tcp_comm));
}

/* A handler that was installed before the JVM sees the program's SIGPIPE, and none from jccl. */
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

static int test_end_pipe[2];

static _Noreturn void await_end_of_test(void) {
  close(test_end_pipe[1]);
  poll(&(struct pollfd){.fd = test_end_pipe[0], .events = POLLIN}, 1, 60000);
  _exit(0);
}

/* Kills this process, but leaves a child that holds all its descriptors until the test's own
 * process has ended. The raw clone system call runs no fork handlers. */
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
  LAST_ERROR_HAS("died");
}

SCENARIO(death_with_child) {
  CHECK(pipe(test_end_pipe) == 0);
  in_processes(2, outlive_peer);
}

/* If this user may not create a pid namespace, the rank stays in the test's namespace. */
static void outlive_peer_in_pid_namespace(int rank, int size, ncclUniqueId id) {
  if (rank == 1 && unshare(CLONE_NEWPID) == 0) {
    if (fork() != 0) _exit(0);
    if (fork() != 0) await_end_of_test(); /* the end of pid 1 would kill the rank's child too */
  }
  outlive_peer(rank, size, id);
}

SCENARIO(death_in_pid_namespace) {
  CHECK(pipe(test_end_pipe) == 0);
  in_processes(2, outlive_peer_in_pid_namespace);
}

static bool has_local_connection(void) {
  for (int socket = 3; socket < 256; socket++) {
    struct sockaddr_un peer;
    socklen_t bytes = sizeof peer;
    /* In this test, only rank 0's listener has an abstract socket name. */
    if (getpeername(socket, (struct sockaddr *)&peer, &bytes) == 0 && peer.sun_family == AF_UNIX &&
        bytes > sizeof peer.sun_family && peer.sun_path[0] == 0) {
      return true;
    }
  }
  return false;
}

static void *die_once_connected(void *unused) {
  while (!has_local_connection()) usleep(10000);
  sleep(2); /* lets the handshake finish */
  return die_with_child(unused);
}

/* Rank 2 never joins. */
static void outlive_peer_in_init(int rank, int size, ncclUniqueId id) {
  pthread_t killer;
  if (rank == 1) CHECK(pthread_create(&killer, NULL, die_once_connected, NULL) == 0);
  RETURNS(ncclRemoteError, ncclCommInitRank(&comm, size + 1, id, rank));
  LAST_ERROR_HAS("died during init");
}

SCENARIO(death_with_child_in_init) {
  CHECK(pipe(test_end_pipe) == 0);
  in_processes(2, outlive_peer_in_init);
}

SCENARIO(jvm_start_fails) {
  ncclUniqueId id;
  signal(SIGUSR2, on_fault);
  RETURNS(ncclSystemError, ncclGetUniqueId(&id));
  RETURNS(ncclSystemError, ncclCommInitAll(&comm, 1, NULL));
  CHECK(signal(SIGUSR2, SIG_DFL) == on_fault);
  puts(ncclGetLastError(NULL));
}
