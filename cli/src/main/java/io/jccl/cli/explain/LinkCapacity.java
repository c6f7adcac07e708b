package io.jccl.cli.explain;

import io.jccl.cli.text.Units;
import java.util.List;

/**
 * What a job's links can carry.
 *
 * @param rate of its rings together, one way, in GB/s
 * @param limit the link that sets the rate, in words
 * @param source where the input says so
 */
public record LinkCapacity(Kind kind, double rate, String limit, Line source) {
  /** What the limiting link is. */
  public enum Kind {
    NVLINK,
    PCIE,
    NETWORK
  }

  /** The NICs of a machine, each with its megabits a second. */
  public static LinkCapacity ofNics(List<Integer> megabits, Line source) {
    double gigabits = megabits.stream().mapToDouble(each -> each / 1e3).sum();
    String limit =
        "limited by a machine's %s, %s Gb/s in all"
            .formatted(Units.count(megabits.size(), "NIC"), Units.number(gigabits));
    return new LinkCapacity(Kind.NETWORK, gigabits / Byte.SIZE, limit, source);
  }
}
