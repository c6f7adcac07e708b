// Reads the list of tasks that the GPU timers take. bench/runner/job.py writes it, one task a line:
//   KEY MODE COLLECTIVE TYPE BYTES UNTIMED_CALLS CALLS BATCHES
// A timer makes the untimed calls, and then prints "@ KEY MICROSECONDS" for each batch of calls.
#pragma once

#include <cuda.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define CHECK(expression)                                                                     \
  do {                                                                                        \
    int status = (expression);                                                                \
    if (status) {                                                                             \
      fprintf(stderr, "%s, line %d: %s returned %d\n", stage, __LINE__, #expression, status); \
      _Exit(1);                                                                               \
    }                                                                                         \
  } while (0)

typedef enum { EAGER, GRAPH, BESIDE_PRODUCTS } Mode;
typedef enum { ALL_REDUCE, BROADCAST, ALL_GATHER, REDUCE_SCATTER, ALLTOALL, SENDRECV } Collective;
typedef enum { FLOAT32, BFLOAT16 } Type;

enum { MAX_TASKS = 1024 };

typedef struct {
  char key[64];
  Mode mode;
  Collective collective;
  Type type;
  size_t bytes;  // This is the length of the longer buffer.
  int untimed_calls, calls, batches;
} Task;

static Task tasks[MAX_TASKS];
static int task_count;
static size_t max_bytes;
static const char *_Atomic stage = "the start";  // Error messages name it.

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec / 1e9;
}

static int index_of(const char *word, const char *const *names) {
  for (int i = 0; names[i]; i++) {
    if (!strcmp(word, names[i])) return i;
  }
  errx(2, "%s is not a mode, collective or type", word);
}

static void read_tasks(const char *path) {
  FILE *file = fopen(path, "r");
  if (!file) err(2, "cannot read %s", path);
  char mode[16], collective[16], type[16];
  for (Task task; fscanf(file, "%63s %15s %15s %15s %zu %d %d %d", task.key, mode, collective, type, &task.bytes,
                         &task.untimed_calls, &task.calls, &task.batches) == 8;) {
    if (task_count == MAX_TASKS) errx(2, "%s has more than %d tasks", path, MAX_TASKS);
    task.mode = index_of(mode, (const char *[]){"eager", "graph", "beside_products", NULL});
    task.collective = index_of(collective, (const char *[]){"all_reduce", "broadcast", "all_gather", "reduce_scatter",
                                                            "alltoall", "sendrecv", NULL});
    task.type = index_of(type, (const char *[]){"float", "bfloat16", NULL});
    if (task.bytes > max_bytes) max_bytes = task.bytes;
    tasks[task_count++] = task;
  }
  if (!feof(file) || !task_count) errx(2, "line %d of %s is not a task", task_count + 1, path);
  fclose(file);
}

static inline void use_gpu(void) {
  CUcontext context;
  CHECK(cuInit(0));
  CHECK(cuDevicePrimaryCtxRetain(&context, 0));
  CHECK(cuCtxSetCurrent(context));
}

// A stream gets its hardware queue when it is first used, so this function writes a byte with it.
static inline CUstream new_stream(CUdeviceptr scratch) {
  CUstream stream;
  CHECK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  CHECK(cuMemsetD8Async(scratch, 0, 1, stream));
  CHECK(cuStreamSynchronize(stream));
  return stream;
}
