package io.jccl.cuda;

/** The ways in which one thread can start a call on every rank. */
enum CallMode {
  /** On streams whose handles nobody has: the ranks meet on the host. */
  PRIVATE_STREAM,
  /** On streams that other code could use too: the ranks' kernels meet on the GPU. */
  EXPOSED_STREAM,
  SUBMIT,
  /** Each of the others in turn, rank by rank. */
  MIXED;

  CallMode of(int rank) {
    return this == MIXED ? values()[rank % 3] : this;
  }
}
