// Does for MPI what StartupTimer.java does for jccl, and prints the same lines.
#include <err.h>
#include <mpi.h>
#include <stdio.h>
#include <time.h>

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  int ranks;
  float sum = 1;
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  if (sum != ranks) errx(1, "the sum is wrong");

  long kilobytes = 0;
  char line[256];
  FILE *status = fopen("/proc/self/status", "r");
  while (status && fgets(line, sizeof line, status)) sscanf(line, "VmHWM: %ld", &kilobytes);
  printf("@ result %.3f\n@ resident_mb %.1f\n", time.tv_sec * 1e3 + time.tv_nsec / 1e6, kilobytes / 1024.0);
  MPI_Finalize();
}
