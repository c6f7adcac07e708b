/* What the scenarios share. Each is a program written for NCCL, which exits with 0 if all is well. */
#ifndef CHECK_H
#define CHECK_H

#include <nccl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void enrol(const char *name, void (*run)(void));
#define SCENARIO(name)                                                        \
  static void name(void);                                                     \
  __attribute__((constructor)) static void enrol_##name(void) { enrol(#name, name); } \
  static void name(void)

void check(bool holds, const char *text, const char *file, int line);
void returns(int expected, int found, const char *text, const char *file, int line);
#define CHECK(condition) check(condition, #condition, __FILE__, __LINE__)
#define RETURNS(code, call) returns(code, call, #call, __FILE__, __LINE__)
#define OK(call) RETURNS(ncclSuccess, call)
#define SAYS(text) CHECK(strstr(ncclGetLastError(NULL), text) != NULL)

/* Runs the ranks, each in a thread or a process of its own, and waits for all. */
typedef void rank_main(int rank, int size, ncclUniqueId id);
void in_threads(int size, rank_main *run);
void in_processes(int size, rank_main *run);

/* Polls until the state is not ncclInProgress, and returns it. */
ncclResult_t settle(ncclComm_t comm);

/* Polls until the state is an error, and returns it. */
ncclResult_t await_failure(ncclComm_t comm);

/* ---- place.c: data lies on GPU 0 if the scenario is started with "gpu", or else on the host ---- */

extern bool on_gpu;

/* Any function of the CUDA driver whose parameters are integers or pointers, which must succeed. */
void *driver(const char *name);
#define CUDA(name, ...) RETURNS(0, ((int (*)())driver(#name))(__VA_ARGS__))

/* Memory that the library knows nothing of. Element i is first + i. */
int *numbers(size_t count, int first);
void upload(void *to, const void *from, size_t bytes);

/* These two wait for the stream. */
void download(void *to, const void *from, size_t bytes, cudaStream_t stream);
bool holds(const int *memory, size_t count, int first, int step, cudaStream_t stream);

cudaStream_t new_stream(void);

/* Checks that a communicator works and has these ranks. */
void check_member(ncclComm_t comm, int rank, int size);

#endif
