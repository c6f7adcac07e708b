package io.jccl.topology;

import java.math.BigInteger;
import java.util.BitSet;
import java.util.StringJoiner;

/** Converts sets of cores to and from Linux's cpumask and cpulist formats. */
public final class CpuSets {
  private static final int MAX_CORES = 8192;

  private CpuSets() {}

  /** Converts a mask such as {@code 000000ff,ffff0000} to a list, which is empty for a bad mask. */
  static String maskToList(String mask) {
    String digits = mask.strip().replaceFirst("^0[xX]", "").replace(",", "");
    if (digits.length() > MAX_CORES / 4 || !digits.matches("\\p{XDigit}+")) {
      return "";
    }
    BigInteger bits = new BigInteger(digits, 16);
    BitSet cores = new BitSet();
    for (int core = 0; core < bits.bitLength(); core++) {
      cores.set(core, bits.testBit(core));
    }
    return format(cores);
  }

  /** Formats cores as a list, such as {@code 0-19,40-59}. */
  public static String format(BitSet cores) {
    StringJoiner list = new StringJoiner(",");
    for (int first = cores.nextSetBit(0); first >= 0; ) {
      int end = cores.nextClearBit(first);
      list.add(end == first + 1 ? "" + first : first + "-" + (end - 1));
      first = cores.nextSetBit(end);
    }
    return list.toString();
  }

  /** Parses a list of cores. A malformed list gives the empty set. */
  public static BitSet parse(String list) {
    BitSet cores = new BitSet();
    for (String range : list.split(",", -1)) {
      if (!range.matches("\\d{1,4}(-\\d{1,4})?")) {
        return new BitSet();
      }
      int first = Integer.parseInt(range.replaceFirst("-.*", ""));
      int last = Integer.parseInt(range.replaceFirst(".*-", ""));
      cores.set(first, Math.max(first, last) + 1);
    }
    return cores;
  }
}
