package io.jccl.rdma;

import io.jccl.net.Frame;
import io.jccl.os.RdmaPort.Gid;
import java.io.DataInput;
import java.io.DataOutput;
import java.io.IOException;
import java.net.ProtocolException;
import java.util.List;

/**
 * What one end of a {@link QueuePairGroup} must know about the other.
 *
 * @param name the port and GID, for messages
 * @param nonce a random number that seeds this end's test pattern; the XOR of both ends' nonces is
 *     the first packet sequence number
 * @param address the address of the receive area, whose remote key is {@code key}
 * @param pairs the numbers of the queue pairs
 */
record RdmaEndpoint(
    String name,
    boolean isEthernet,
    Gid gid,
    int lid,
    int mtu,
    int nonce,
    long address,
    int key,
    List<Integer> pairs)
    implements Frame.Body {

  @Override
  public void writeTo(DataOutput out) throws IOException {
    out.writeUTF(name);
    out.writeBoolean(isEthernet);
    out.writeLong(gid.prefix());
    out.writeLong(gid.id());
    out.writeChar(lid);
    out.writeByte(mtu);
    out.writeInt(nonce);
    out.writeLong(address);
    out.writeInt(key);
    Frame.writeList(out, pairs, number -> to -> to.writeInt(number));
  }

  static RdmaEndpoint readFrom(DataInput in) throws IOException {
    RdmaEndpoint read =
        new RdmaEndpoint(
            Frame.truncate(in.readUTF()),
            in.readBoolean(),
            new Gid(0, 0, in.readLong(), in.readLong()),
            in.readChar(),
            in.readByte(),
            in.readInt(),
            in.readLong(),
            in.readInt(),
            Frame.readList(in, DataInput::readInt));
    if (read.pairs.isEmpty()) {
      throw new ProtocolException("no queue pair");
    }
    return read;
  }
}
