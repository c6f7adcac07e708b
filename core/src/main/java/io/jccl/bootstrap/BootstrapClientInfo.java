package io.jccl.bootstrap;

import io.jccl.net.Frame;
import io.jccl.os.HostInfo;
import java.io.DataInput;
import java.io.DataOutput;
import java.io.IOException;

/**
 * The identity that a rank sends to the {@link BootstrapServer}, so that it can be named if it dies
 * during init.
 *
 * @param name the description of the rank in messages
 * @param runsServer whether the server runs in the rank's process
 */
record BootstrapClientInfo(int rank, String name, boolean runsServer) implements Frame.Body {
  static BootstrapClientInfo ofThisProcess(int rank, boolean runsServer) {
    return new BootstrapClientInfo(
        rank, HostInfo.describe(rank, HostInfo.PID, HostInfo.name()), runsServer);
  }

  @Override
  public void writeTo(DataOutput out) throws IOException {
    out.writeChar(rank);
    out.writeUTF(name);
    out.writeBoolean(runsServer);
  }

  static BootstrapClientInfo readFrom(DataInput in) throws IOException {
    return new BootstrapClientInfo(in.readChar(), Frame.truncate(in.readUTF()), in.readBoolean());
  }
}
