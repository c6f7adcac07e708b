package io.jccl.rdma;

import io.jccl.os.RdmaPort;
import io.jccl.os.RdmaPort.Gid;

/** A port that a rank uses, with the GID that it uses there. */
public record SelectedPort(RdmaPort port, Gid gid) {
  /** Returns the device and port as messages name them. */
  public String portName() {
    return port.device() + " port " + port.number();
  }

  @Override
  public String toString() {
    return port + " with GID " + gid;
  }
}
