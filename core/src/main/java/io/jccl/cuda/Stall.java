package io.jccl.cuda;

import io.jccl.call.Signature;

/** A call in which a rank waits for its peers, on the host or in a kernel. */
record Stall(long ticket, long signature, long count) {
  @Override
  public String toString() {
    return "collective #%d, %s"
        .formatted(Signature.number(signature), Signature.describe(signature, count));
  }
}
