package io.jccl.rdma;

import io.jccl.os.Errors;
import io.jccl.settings.LogSubsystem;
import io.jccl.trace.Log;

/**
 * Tells the user of a rank's first trouble with RDMA, and of its first use of TCP instead. The
 * rest, often their echo, is only logged.
 */
final class RdmaWarnings {
  private final Log log;
  private final boolean isMandatory;
  private boolean hasWarned;
  private boolean hasFallenBack;

  RdmaWarnings(Log log, boolean isMandatory) {
    this.log = log;
    this.isMandatory = isMandatory;
  }

  void warn(String text) {
    if (!hasWarned) {
      hasWarned = true;
      Log.advise(text);
    }
    log.setUp(LogSubsystem.NET, "NET/IB : " + text);
  }

  /** Comes before TCP is used for this reason, and throws if it must not be. */
  void fallBack(String reason) {
    if (isMandatory) {
      throw Errors.system("NCCL_NET=IB demands RDMA, but " + reason);
    }
    hasWarned &= hasFallenBack;
    hasFallenBack = true;
    warn(
        reason
            + ". Using TCP, which is slower; NCCL_NET=IB makes this an error, and"
            + " NCCL_IB_DISABLE=1 silences it");
  }
}
