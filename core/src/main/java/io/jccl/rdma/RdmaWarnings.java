package io.jccl.rdma;

import io.jccl.os.Errors;
import io.jccl.settings.LogSubsystem;
import io.jccl.trace.Log;

/**
 * Warns the user of a rank's first RDMA problem, and of its first fallback to TCP. Later problems
 * often follow from the first, and are only logged.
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
      Log.warnUserOnce(text);
    }
    log.initInfo(LogSubsystem.NET, "NET/IB : " + text);
  }

  /** Reports a fallback to TCP and its reason, or throws if RDMA is mandatory. */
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
