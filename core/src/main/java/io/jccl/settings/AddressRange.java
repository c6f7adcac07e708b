package io.jccl.settings;

import java.math.BigInteger;
import java.net.InetAddress;

/** A range of IP addresses: those whose first {@code prefixBits} bits are the same as in one. */
public record AddressRange(InetAddress address, int prefixBits) {
  /** Parses CIDR notation, such as {@code 10.1.0.0/16}. */
  static AddressRange parse(String text) {
    int slash = text.indexOf('/');
    InetAddress address = InetAddress.ofLiteral(text.substring(0, Math.max(0, slash)));
    int prefixBits = Integer.parseUnsignedInt(text.substring(slash + 1));
    if (Integer.compareUnsigned(prefixBits, Byte.SIZE * address.getAddress().length) > 0) {
      throw new IllegalArgumentException("the prefix is longer than the address");
    }
    return new AddressRange(address, prefixBits);
  }

  public boolean contains(InetAddress other) {
    byte[] ours = address.getAddress();
    byte[] theirs = other.getAddress();
    int differingBits = new BigInteger(1, ours).xor(new BigInteger(1, theirs)).bitLength();
    return ours.length == theirs.length && differingBits <= Byte.SIZE * ours.length - prefixBits;
  }

  @Override
  public String toString() {
    return address.getHostAddress() + "/" + prefixBits;
  }
}
