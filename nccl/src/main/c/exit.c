/* What is left of the communicators in exit handlers that run after the JVM has stopped. */
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>
#include <unistd.h>

#include "internal.h"

/* Comm.lateCallRecord writes these one after another. A handle of 0 ends the list. */
struct late_comm {
  ncclComm_t handle;
  int64_t result; /* the failure that the program has not seen, if any */
  int64_t abort_value;
  int64_t count;
  _Atomic int64_t *abort_words[]; /* in pinned memory, where the kernels look for an abort */
};

static _Atomic(struct late_comm *) comms;

void exit_keep_comms(void *records) { comms = records; }

static struct late_comm *find(ncclComm_t handle) {
  struct late_comm *comm = comms;
  while (comm != NULL && comm->handle != NULL && comm->handle != handle) {
    comm = (struct late_comm *)(comm->abort_words + comm->count);
  }
  return comm != NULL && comm->handle != NULL ? comm : NULL;
}

/* A kernel that has just missed the abort may reset its stream's word, so the stores repeat. */
static void end_kernels(const struct late_comm *comm) {
  for (int round = 0; round < 3 && comm->count > 0; round++) {
    if (round > 0) usleep(10000);
    for (int64_t i = 0; i < comm->count; i++) *comm->abort_words[i] = comm->abort_value;
  }
}

ncclResult_t exit_abort(ncclComm_t handle) {
  struct late_comm *comm = find(handle);
  if (comm != NULL) {
    comm->result = ncclSuccess;
    end_kernels(comm);
  }
  return ncclSuccess;
}

ncclResult_t exit_close(ncclComm_t handle) {
  struct late_comm *comm = find(handle);
  ncclResult_t unseen = comm == NULL ? ncclSuccess : (ncclResult_t)comm->result;
  if (unseen != ncclSuccess) exit_abort(handle);
  return unseen;
}
