#include "check.h"

#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>

enum { MOST = 64 };

static struct {
  const char *name;
  void (*run)(void);
} scenarios[MOST];
static int enrolled;

void enrol(const char *name, void (*run)(void)) {
  scenarios[enrolled].name = name;
  scenarios[enrolled++].run = run;
}

void check(bool holds, const char *text, const char *file, int line) {
  if (holds) return;
  fprintf(stderr, "%s:%d: not so: %s\nlast error: %s\n", file, line, text, ncclGetLastError(NULL));
  exit(1);
}

void returns(int expected, int found, const char *text, const char *file, int line) {
  if (found != expected) fprintf(stderr, "returned %d, not %d\n", found, expected);
  check(found == expected, text, file, line);
}

ncclResult_t await_failure(ncclComm_t comm) {
  ncclResult_t state;
  while ((state = settle(comm)) == ncclSuccess) usleep(1000);
  return state;
}

ncclResult_t settle(ncclComm_t comm) {
  for (ncclResult_t state;; usleep(1000)) {
    OK(ncclCommGetAsyncError(comm, &state));
    if (state != ncclInProgress) return state;
  }
}

struct seat {
  rank_main *run;
  int rank, size;
  ncclUniqueId id;
};

static void *sit(void *argument) {
  struct seat *seat = argument;
  seat->run(seat->rank, seat->size, seat->id);
  return NULL;
}

void in_threads(int size, rank_main *run) {
  struct seat seats[MOST];
  pthread_t threads[MOST];
  ncclUniqueId id;
  OK(ncclGetUniqueId(&id));
  for (int rank = 0; rank < size; rank++) {
    seats[rank] = (struct seat){run, rank, size, id};
    CHECK(pthread_create(&threads[rank], NULL, sit, &seats[rank]) == 0);
  }
  for (int rank = 0; rank < size; rank++) pthread_join(threads[rank], NULL);
}

/* This process is rank 0. The others may end by SIGKILL. */
void in_processes(int size, rank_main *run) {
  int ends[2], status;
  ncclUniqueId id;
  CHECK(pipe(ends) == 0);
  for (int rank = 1; rank < size; rank++) {
    if (fork() == 0) {
      close(ends[1]);
      CHECK(read(ends[0], &id, sizeof id) == sizeof id);
      run(rank, size, id);
      exit(0);
    }
  }
  OK(ncclGetUniqueId(&id));
  for (int rank = 1; rank < size; rank++) CHECK(write(ends[1], &id, sizeof id) == sizeof id);
  run(0, size, id);
  while (wait(&status) > 0) CHECK(status == 0 || status == SIGKILL);
}

int main(int count, char **arguments) {
  on_gpu = count == 3 && strcmp(arguments[2], "gpu") == 0;
  for (int i = 0; count > 1 && i < enrolled; i++) {
    if (strcmp(arguments[1], scenarios[i].name) == 0) {
      scenarios[i].run();
      return 0;
    }
  }
  fprintf(stderr, "usage: scenarios NAME [gpu]\n");
  return 2;
}
