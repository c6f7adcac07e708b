// Does for Open MPI's fault tolerance (ULFM) what RecoveryTimer.java does for jccl, and prints the
// same lines.
// usage: mpiexec --with-ft ulfm -n RANKS mpi_recovery
#include <mpi.h>
// Open MPI's extensions need the header above.
#include <mpi-ext.h>
#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <time.h>

enum { COUNT = 8192, VICTIM = 2, LOOP_MILLIS = 3000 };
static float ones[COUNT], sums[COUNT];

static double now_millis(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1e3 + time.tv_nsec / 1e6;
}

static void report(const char *event, double millis) {
  printf("@ %s %.3f\n", event, millis);
  fflush(stdout);
}

static int sum(MPI_Comm comm) { return MPI_Allreduce(ones, sums, COUNT, MPI_FLOAT, MPI_SUM, comm); }

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm world = MPI_COMM_WORLD, survivors;
  int rank, ranks;
  MPI_Comm_rank(world, &rank);
  MPI_Comm_size(world, &ranks);
  MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN);
  for (int i = 0; i < COUNT; i++) ones[i] = 1;
  for (double end = now_millis() + LOOP_MILLIS; sum(world) == MPI_SUCCESS;) {
    if (rank == VICTIM && now_millis() > end) {
      report("killed", now_millis());
      raise(SIGKILL);
    }
  }
  double failed = now_millis();
  MPIX_Comm_revoke(world);
  if (MPIX_Comm_shrink(world, &survivors) || sum(survivors) || sums[0] != ranks - 1) errx(1, "the recovery failed");
  double recovered = now_millis();
  MPI_Barrier(survivors);
  report("failed", failed);
  report("recovered", recovered);
  MPI_Finalize();
}
