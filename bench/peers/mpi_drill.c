// One rank of an Open MPI job in which a rank goes wrong. runner/drill.py describes its lines.
// usage: mpirun -np N mpi_drill FAULT VICTIM TIMEOUT_SECONDS default|ULFM
// MPI has no time-out. By default an error ends the job; with ULFM the survivors shrink.
#include <mpi.h>
// Open MPI's extensions need the header above.
#include <mpi-ext.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { COUNT = 8192, WARM_CALLS = 100 };
static float ones[COUNT], sums[COUNT];
static int rank;

static void say(const char *event, const char *text) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  printf("@ %s %d %d %lld %s\n", event, rank, getpid(), now.tv_sec * 1000000000LL + now.tv_nsec, text);
  fflush(stdout);
}

static int all_reduce(MPI_Comm comm, int count, MPI_Op op) {
  memset(sums, 0, sizeof sums);
  return MPI_Allreduce(ones, sums, count, MPI_FLOAT, op, comm);
}

static bool is_sum(MPI_Comm comm) {
  int ranks;
  MPI_Comm_size(comm, &ranks);
  for (int i = 0; i < COUNT; i++)
    if (sums[i] != ranks) return false;
  return true;
}

// The error itself names nobody, but a program can ask who is known to have failed.
static void report(int error) {
  char text[MPI_MAX_ERROR_STRING + 64];
  int length, failures, first = 0, culprit;
  MPI_Error_string(error, text, &length);
  MPI_Group failed, world;
  MPIX_Comm_get_failed(MPI_COMM_WORLD, &failed);
  MPI_Group_size(failed, &failures);
  if (failures) {
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_translate_ranks(failed, 1, &first, world, &culprit);
    sprintf(text + length, "; MPIX_Comm_get_failed gives rank %d", culprit);
  }
  say("failed", text);
}

static void recover(void) {
  MPI_Comm survivors;
  MPIX_Comm_revoke(MPI_COMM_WORLD);
  if (MPIX_Comm_shrink(MPI_COMM_WORLD, &survivors)) return;
  if (!all_reduce(survivors, COUNT, MPI_SUM) && is_sum(survivors)) say("recovered", "");
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm world = MPI_COMM_WORLD;
  MPI_Comm_rank(world, &rank);
  if (argc != 5) {
    fprintf(stderr, "usage: mpi_drill kill|stop|count|op VICTIM TIMEOUT_SECONDS default|ULFM\n");
    MPI_Abort(world, 2);
  }
  const char *fault = argv[1];
  bool is_victim = rank == atoi(argv[2]);
  if (!strcmp(argv[4], "ULFM")) MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN);
  for (int i = 0; i < COUNT; i++) ones[i] = 1;
  for (int call = 0; call < WARM_CALLS; call++) all_reduce(world, COUNT, MPI_SUM);
  say("ready", "");

  int error;
  if (!strcmp(fault, "count")) {
    error = all_reduce(world, is_victim ? COUNT / 2 : COUNT, MPI_SUM);
  } else if (!strcmp(fault, "op")) {
    error = all_reduce(world, COUNT, is_victim ? MPI_MAX : MPI_SUM);
  } else {
    do error = all_reduce(world, COUNT, MPI_SUM);
    while (!error);
  }
  if (error) {
    report(error);
    recover();
  } else {
    say("returned", is_sum(world) ? "right" : "wrong");
  }
  say("done", "");
  pause();  // To exit would be a second fault.
}
