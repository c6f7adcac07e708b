// Does for MPI what NewJobTimer.java does for jccl, and prints the same lines.
// usage: mpiexec -n RANKS mpi_new_job BYTES
#include <err.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { FEW_CALLS = 20, LARGER = 8, PAGE_BYTES = 4096 };
static const double WINDOW_SECONDS = 0.1, WARM_SECONDS = 4;

static float *input, *output;
static int bytes;

static void sum(void) { MPI_Allreduce(input, output, bytes / 4, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD); }
static void larger(void) { MPI_Allreduce(input, output, LARGER * bytes / 4, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD); }
static void other_type(void) { MPI_Allreduce(input, output, bytes / 8, MPI_INT64_T, MPI_MAX, MPI_COMM_WORLD); }
static void gather(void) { MPI_Allgather(input, bytes / 4, MPI_FLOAT, output, bytes / 4, MPI_FLOAT, MPI_COMM_WORLD); }

static double time_calls(void (*call)(void), int calls) {
  double start = MPI_Wtime();
  for (int i = 0; i < calls; i++) call();
  return (MPI_Wtime() - start) * 1e6 / calls;
}

static double time_first_calls(void (*call)(void)) {
  call();
  return time_calls(call, FEW_CALLS);
}

static double repeat_until(double start, double seconds) {
  double total = 0;
  int batches = 0;
  for (float elapsed = 0; elapsed < seconds; batches++) {
    total += time_calls(sum, 1000);
    elapsed = MPI_Wtime() - start;
    MPI_Allreduce(MPI_IN_PLACE, &elapsed, 1, MPI_FLOAT, MPI_MAX, MPI_COMM_WORLD);
  }
  return total / batches;
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  int ranks;
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  if (argc != 2 || (bytes = atoi(argv[1])) < 8) errx(2, "the argument must be at least 8 bytes");
  size_t capacity = ((size_t)bytes * (ranks > LARGER ? ranks : LARGER) / PAGE_BYTES + 1) * PAGE_BYTES;
  input = aligned_alloc(PAGE_BYTES, capacity);
  output = aligned_alloc(PAGE_BYTES, capacity);
  if (!input || !output) err(1, "cannot allocate %zu bytes", capacity);
  for (size_t i = 0; i < capacity / sizeof(float); i++) input[i] = output[i] = 1;

  double start = MPI_Wtime();
  double first = time_first_calls(sum);
  time_calls(sum, 100 - FEW_CALLS - 2);
  double early = time_calls(sum, 901);
  if (output[bytes / 4 - 1] != ranks) errx(1, "the sum is wrong");
  double size = time_first_calls(larger), type = time_first_calls(other_type), collective = time_first_calls(gather);
  repeat_until(start, 1);
  double second = repeat_until(MPI_Wtime(), WINDOW_SECONDS);
  repeat_until(start, WARM_SECONDS);
  double warm = repeat_until(MPI_Wtime(), WINDOW_SECONDS);
  printf("@ first %.3f\n@ early %.3f\n@ other_size %.3f\n@ other_type %.3f\n@ other_collective %.3f\n"
         "@ second %.3f\n@ warm %.3f\n",
         first, early, size, type, collective, second, warm);
  MPI_Finalize();
}
