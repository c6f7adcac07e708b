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
 * The address of an {@link AuthenticatingListener}. It is small enough for a {@code UniqueId}.
 *
 * @param networkStack the listener's network stack, as {@link HostInfo#networkStack} identifies it
 * @param processIdentity the {@link ProcessIdentity} of the listening process
 * @param addresses the IP addresses, best first
 */
public record ListenAddress(
    long networkStack, long processIdentity, int port, List<InetAddress> addresses)
    implements Frame.Body {
  static final int MAX_ADDRESSES = 4;

  /**
   * Returns the socket addresses to try, in order. Ranks of the listener's machine try loopback
   * first, and other ranks avoid it.
   */
  public List<InetSocketAddress> routes() {
    List<InetAddress> external = addresses.stream().filter(a -> !a.isLoopbackAddress()).toList();
    boolean viaLoopback = !external.isEmpty() && networkStack == HostInfo.networkStack();
    return Stream.concat(
            Stream.ofNullable(viaLoopback ? InetAddress.getLoopbackAddress() : null),
            (external.isEmpty() ? addresses : external).stream())
        .map(address -> new InetSocketAddress(address, port))
        .toList();
  }

  /**
   * Returns a copy that starts with an interface near the calling thread's cores, if one is as good
   * as the first.
   */
  public ListenAddress byNearestInterface(Settings settings) {
    Stream<InetAddress> nearest =
        Stream.of(InterfaceSelector.nearest(addresses.getFirst(), settings));
    return new ListenAddress(
        networkStack,
        processIdentity,
        port,
        Stream.concat(nearest, addresses.stream()).distinct().limit(MAX_ADDRESSES).toList());
  }

  @Override
  public void writeTo(DataOutput out) throws IOException {
    out.writeLong(networkStack);
    out.writeLong(processIdentity);
    out.writeChar(port);
    out.writeByte(addresses.size());
    for (InetAddress address : addresses) {
      out.writeByte(address.getAddress().length);
      out.write(address.getAddress());
    }
  }

  public static ListenAddress readFrom(DataInput in) throws IOException {
    long networkStack = in.readLong();
    long processIdentity = in.readLong();
    int port = in.readChar();
    List<InetAddress> addresses = new ArrayList<>();
    for (int left = in.readUnsignedByte(); left > 0; left--) {
      byte[] address = new byte[in.readUnsignedByte()];
      in.readFully(address);
      addresses.add(InetAddress.getByAddress(address));
    }
    return new ListenAddress(networkStack, processIdentity, port, addresses);
  }
}
