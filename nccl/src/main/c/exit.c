/* Serves ncclCommAbort, ncclCommFinalize and ncclCommDestroy in exit handlers that run after the
 * JVM has stopped. */
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>
#include <unistd.h>

#include "internal.h"

/* One communicator, as NcclComm.exitRecord describes it. The records are contiguous, and a handle
 * of 0 ends the list. */
struct exit_record {
  ncclComm_t handle;
  int64_t result; /* the failure that the program has not seen, if any */
  int64_t abort_value;
  int64_t count;
  _Atomic int64_t *abort_words[]; /* in pinned memory, where kernels poll for an abort */
};

static _Atomic(struct exit_record *) exit_records;

void exit_set_records(void *records) { exit_records = records; }

static struct exit_record *find_record(ncclComm_t handle) {
  struct exit_record *comm = exit_records;
  while (comm != NULL && comm->handle != NULL && comm->handle != handle) {
    comm = (struct exit_record *)(comm->abort_words + comm->count);
  }
  return comm != NULL && comm->handle != NULL ? comm : NULL;
}

/* The stores are repeated, because a kernel that has just missed the abort may reset the word that
 * its stream waits on. */
static void abort_kernels(const struct exit_record *comm) {
  for (int round = 0; round < 3 && comm->count > 0; round++) {
    if (round > 0) usleep(10000);
    for (int64_t i = 0; i < comm->count; i++) *comm->abort_words[i] = comm->abort_value;
  }
}

ncclResult_t exit_abort(ncclComm_t handle) {
  struct exit_record *comm = find_record(handle);
  if (comm != NULL) {
    comm->result = ncclSuccess;
    abort_kernels(comm);
  }
  return ncclSuccess;
}

ncclResult_t exit_close(ncclComm_t handle) {
  struct exit_record *comm = find_record(handle);
  ncclResult_t unseen = comm == NULL ? ncclSuccess : (ncclResult_t)comm->result;
  if (unseen != ncclSuccess) exit_abort(handle);
  return unseen;
}
