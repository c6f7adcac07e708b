package io.jccl.cuda;

/** The ways in which one thread can start a call on every rank. */
enum CallMode {
  /** On streams whose handles nobody has, so that the ranks' calls are fused on the host. */
  PRIVATE_STREAM,
  /**
   * On streams that other code could use too, so that the ranks' kernels wait for each other on the
   * GPU.
   */
  EXPOSED_STREAM,
  SUBMIT,
  /** Each rank uses one of the other modes, in rotation. */
  MIXED;

  CallMode of(int rank) {
    return this == MIXED ? values()[rank % 3] : this;
  }
}
