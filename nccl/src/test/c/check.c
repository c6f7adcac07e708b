#include "check.h"

#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>

enum { MAX_COUNT = 64 };

static struct {
  const char *name;
  void (*run)(void);
} scenarios[MAX_COUNT];
static int scenario_count;

void register_scenario(const char *name, void (*run)(void)) {
  scenarios[scenario_count].name = name;
  scenarios[scenario_count++].run = run;
}

void check(bool condition, const char *text, const char *file, int line) {
  if (condition) return;
  fprintf(stderr, "%s:%d: check failed: %s\nlast error: %s\n", file, line, text,
          ncclGetLastError(NULL));
  exit(1);
}

void check_result(int expected, int found, const char *text, const char *file, int line) {
  if (found != expected) fprintf(stderr, "returned %d, not %d\n", found, expected);
  check(found == expected, text, file, line);
}

ncclResult_t await_failure(ncclComm_t comm) {
  ncclResult_t state;
  while ((state = await_ready(comm)) == ncclSuccess) usleep(1000);
  return state;
}

ncclResult_t await_ready(ncclComm_t comm) {
  for (ncclResult_t state;; usleep(1000)) {
    OK(ncclCommGetAsyncError(comm, &state));
    if (state != ncclInProgress) return state;
  }
}

struct rank_args {
  rank_main *run;
  int rank, size;
  ncclUniqueId id;
};

static void *run_rank(void *argument) {
  struct rank_args *args = argument;
  args->run(args->rank, args->size, args->id);
  return NULL;
}

void in_threads(int size, rank_main *run) {
  struct rank_args all_args[MAX_COUNT];
  pthread_t threads[MAX_COUNT];
  ncclUniqueId id;
  OK(ncclGetUniqueId(&id));
  for (int rank = 0; rank < size; rank++) {
    all_args[rank] = (struct rank_args){run, rank, size, id};
    CHECK(pthread_create(&threads[rank], NULL, run_rank, &all_args[rank]) == 0);
  }
  for (int rank = 0; rank < size; rank++) pthread_join(threads[rank], NULL);
}

/* This process is rank 0. The other ranks are allowed to end by SIGKILL. */
void in_processes(int size, rank_main *run) {
  int pipe_fds[2], status;
  ncclUniqueId id;
  CHECK(pipe(pipe_fds) == 0);
  for (int rank = 1; rank < size; rank++) {
    if (fork() == 0) {
      close(pipe_fds[1]);
      CHECK(read(pipe_fds[0], &id, sizeof id) == sizeof id);
      run(rank, size, id);
      exit(0);
    }
  }
  OK(ncclGetUniqueId(&id));
  for (int rank = 1; rank < size; rank++) CHECK(write(pipe_fds[1], &id, sizeof id) == sizeof id);
  run(0, size, id);
  while (wait(&status) > 0) CHECK(status == 0 || status == SIGKILL);
}

int main(int count, char **arguments) {
  on_gpu = count == 3 && strcmp(arguments[2], "gpu") == 0;
  for (int i = 0; count > 1 && i < scenario_count; i++) {
    if (strcmp(arguments[1], scenarios[i].name) == 0) {
      scenarios[i].run();
      return 0;
    }
  }
  fprintf(stderr, "usage: scenarios NAME [gpu]\n");
  return 2;
}
