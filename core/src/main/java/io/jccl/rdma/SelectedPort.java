package io.jccl.rdma;

import io.jccl.os.RdmaPort;
import io.jccl.os.RdmaPort.Gid;

/** A port that a rank uses, and its address there. */
public record SelectedPort(RdmaPort port, Gid gid) {
  /** As messages name it. */
  public String place() {
    return port.device() + " port " + port.number();
  }

  @Override
  public String toString() {
    return port + " with GID " + gid;
  }
}
