package io.jccl.cli.explain;

import io.jccl.cli.text.Units;
import java.util.List;

/**
 * The bandwidth that a job's links allow.
 *
 * @param rate the total of the job's rings in one direction, in GB/s
 * @param limit a description of the link that sets the rate
 * @param source the line of the input that the rate is derived from
 */
public record LinkCapacity(Kind kind, double rate, String limit, Line source) {
  /** The type of the limiting link. */
  public enum Kind {
    NVLINK,
    PCIE,
    NETWORK
  }

  /** Returns the capacity of a machine's NICs, given the speed of each in megabits per second. */
  public static LinkCapacity ofNics(List<Integer> megabits, Line source) {
    double gigabits = megabits.stream().mapToDouble(each -> each / 1e3).sum();
    String limit =
        "limited by a machine's %s, %s Gb/s in total"
            .formatted(Units.count(megabits.size(), "NIC"), Units.number(gigabits));
    return new LinkCapacity(Kind.NETWORK, gigabits / Byte.SIZE, limit, source);
  }
}
