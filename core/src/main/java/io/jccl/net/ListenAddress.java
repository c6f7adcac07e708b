package io.jccl.net;

import io.jccl.os.HostInfo;
import io.jccl.os.ProcessIdentity;
import io.jccl.settings.Settings;
import java.io.DataInput;
import java.io.DataOutput;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;

/**
 * Where a {@link AuthenticatingListener} can be reached. It fits into a {@code UniqueId}.
 *
 * @param stack which network stack it is in, as {@link HostInfo#networkStack} tells them apart
 * @param process the {@link ProcessIdentity} of the process that listens
 * @param addresses the best first
 */
public record ListenAddress(long stack, long process, int port, List<InetAddress> addresses)
    implements Frame.Body {
  static final int MOST_ADDRESSES = 4;

  /** What to dial, in order. Ranks of one machine stay on loopback, and others avoid it. */
  public List<InetSocketAddress> routes() {
    List<InetAddress> outside = addresses.stream().filter(a -> !a.isLoopbackAddress()).toList();
    boolean viaLoopback = !outside.isEmpty() && stack == HostInfo.networkStack();
    return Stream.concat(
            Stream.ofNullable(viaLoopback ? InetAddress.getLoopbackAddress() : null),
            (outside.isEmpty() ? addresses : outside).stream())
        .map(address -> new InetSocketAddress(address, port))
        .toList();
  }

  /** The same, but led by an interface beside the calling thread's cores, if one is as good. */
  public ListenAddress byNearestInterface(Settings settings) {
    Stream<InetAddress> nearest =
        Stream.of(InterfaceSelector.nearest(addresses.getFirst(), settings));
    return new ListenAddress(
        stack,
        process,
        port,
        Stream.concat(nearest, addresses.stream()).distinct().limit(MOST_ADDRESSES).toList());
  }

  @Override
  public void writeTo(DataOutput out) throws IOException {
    out.writeLong(stack);
    out.writeLong(process);
    out.writeChar(port);
    out.writeByte(addresses.size());
    for (InetAddress address : addresses) {
      out.writeByte(address.getAddress().length);
      out.write(address.getAddress());
    }
  }

  public static ListenAddress readFrom(DataInput in) throws IOException {
    long stack = in.readLong();
    long process = in.readLong();
    int port = in.readChar();
    List<InetAddress> addresses = new ArrayList<>();
    for (int left = in.readUnsignedByte(); left > 0; left--) {
      byte[] address = new byte[in.readUnsignedByte()];
      in.readFully(address);
      addresses.add(InetAddress.getByAddress(address));
    }
    return new ListenAddress(stack, process, port, addresses);
  }
}
