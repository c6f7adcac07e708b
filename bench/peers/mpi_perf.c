// Times one MPI collective on float32. As in nccl-tests, a size is the larger buffer's.
// usage: mpirun -np N mpi_perf COLLECTIVE BYTES...
// prints per size: bytes, microseconds (median of 7 batches of about 30 ms, slowest rank)
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ALL_REDUCE, ALL_GATHER, REDUCE_SCATTER, BROADCAST, ALLTOALL, KINDS };
static const char *names[] = {"all_reduce", "all_gather", "reduce_scatter", "broadcast", "alltoall"};
enum { BATCHES = 7, PAGE = 4096 };
static const double BATCH_SECONDS = 0.03;

typedef struct {
  int kind, count, part;
  float *in, *out;
} Trial;

static void call(const Trial *t) {
  MPI_Comm world = MPI_COMM_WORLD;
  switch (t->kind) {
    case ALL_REDUCE: MPI_Allreduce(t->in, t->out, t->count, MPI_FLOAT, MPI_SUM, world); break;
    case ALL_GATHER: MPI_Allgather(t->in, t->part, MPI_FLOAT, t->out, t->part, MPI_FLOAT, world); break;
    case REDUCE_SCATTER: MPI_Reduce_scatter_block(t->in, t->out, t->part, MPI_FLOAT, MPI_SUM, world); break;
    case BROADCAST: MPI_Bcast(t->out, t->count, MPI_FLOAT, 0, world); break;
    case ALLTOALL: MPI_Alltoall(t->in, t->part, MPI_FLOAT, t->out, t->part, MPI_FLOAT, world); break;
  }
}

static double seconds_each(const Trial *trial, long calls) {
  MPI_Barrier(MPI_COMM_WORLD);
  double start = MPI_Wtime();
  for (long i = 0; i < calls; i++) call(trial);
  double each = (MPI_Wtime() - start) / calls;
  MPI_Allreduce(MPI_IN_PLACE, &each, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return each;
}

static long calls_in_batch(const Trial *trial) {
  for (long calls = 1;; calls *= 4) {
    double each = seconds_each(trial, calls);
    if (each * calls >= BATCH_SECONDS / 4) return each > BATCH_SECONDS ? 1 : BATCH_SECONDS / each + 0.5;
  }
}

static int ascending(const void *a, const void *b) {
  double x = *(const double *)a, y = *(const double *)b;
  return (x > y) - (x < y);
}

static float *filled(int count, int rank) {
  float *values = aligned_alloc(PAGE, (count * sizeof(float) + PAGE - 1) / PAGE * PAGE);
  if (!values) {
    perror("mpi_perf");
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  for (int i = 0; i < count; i++) values[i] = (i + rank) % 251;
  return values;
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  int rank, ranks, kind = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  while (argc > 1 && kind < KINDS && strcmp(argv[1], names[kind])) kind++;
  if (argc < 3 || kind == KINDS) {
    fprintf(stderr, "usage: mpi_perf all_reduce|all_gather|reduce_scatter|broadcast|alltoall BYTES...\n");
    MPI_Abort(MPI_COMM_WORLD, 2);
  }
  for (int a = 2; a < argc; a++) {
    size_t bytes = strtoull(argv[a], NULL, 10);
    int count = bytes / sizeof(float);
    int room = count < ranks ? ranks : count;  // A part has at least one element.
    Trial trial = {kind, count, room / ranks, filled(room, rank), filled(room, rank)};
    calls_in_batch(&trial);  // The first calls connect and fault pages in.
    long calls = calls_in_batch(&trial);
    double times[BATCHES];
    for (int b = 0; b < BATCHES; b++) times[b] = seconds_each(&trial, calls);
    qsort(times, BATCHES, sizeof(double), ascending);
    if (rank == 0) printf("%zu %.4f\n", bytes, times[BATCHES / 2] * 1e6);
    free(trial.in);
    free(trial.out);
  }
  MPI_Finalize();
}
