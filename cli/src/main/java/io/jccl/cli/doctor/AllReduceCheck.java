package io.jccl.cli.doctor;

import io.jccl.Buffer;
import io.jccl.Communicator;
import io.jccl.Config;
import io.jccl.DataType;
import io.jccl.JcclException;
import io.jccl.ReduceOp;
import io.jccl.Work;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;

/** Runs a real all-reduce and verifies every element. */
final class AllReduceCheck {
  static final String ID = "all-reduce";
  static final String FIX =
      "fix any errors above first; then run again with NCCL_DEBUG=INFO, which logs each step";

  /**
   * One count takes the path for small calls. The other is about a megabyte, and is not a multiple
   * of the SIMD vector length.
   */
  private static final List<Integer> COUNTS = List.of(3, (1 << 18) + 3);

  /**
   * The period of the input values. It is small enough for exact sums, and prime so that a
   * misplaced chunk is detected.
   */
  private static final int PERIOD = 251;

  private AllReduceCheck() {}

  /**
   * Runs the check on ranks that are threads of this process. {@code description} describes them in
   * the report.
   */
  static Check checkThreads(List<Config> configs, String description) {
    List<Communicator> ranks = new ArrayList<>();
    try {
      ranks.addAll(Communicator.initAll(configs));
      return check(ranks, description);
    } catch (JcclException | IllegalArgumentException e) {
      ranks.forEach(Communicator::abort);
      return failed(description, e);
    } finally {
      ranks.forEach(Communicator::close);
    }
  }

  static Check failed(String description, RuntimeException cause) {
    return Check.error(ID, "failed across " + description + ": " + cause.getMessage(), FIX);
  }

  /** Runs the check on this process's ranks of a communicator. Throws if a call fails. */
  static Check check(List<Communicator> ranks, String description) {
    List<String> mismatches =
        COUNTS.stream().flatMap(count -> findMismatch(ranks, count).stream()).toList();
    return mismatches.isEmpty()
        ? Check.ok(ID, "correct across " + description)
        : Check.error(
            ID,
            "wrong result across " + description + ": " + mismatches.getFirst(),
            "try NCCL_P2P_DISABLE=1, then NCCL_IB_DISABLE=1; if one helps, turn off the IOMMU and"
                + " PCIe ACS, and otherwise test this machine's memory");
  }

  /**
   * Runs one all-reduce and describes its first wrong element, if any. It sums integers, because
   * JCCL_COMPRESSION would round floats.
   */
  private static Optional<String> findMismatch(List<Communicator> ranks, int count) {
    List<Buffer> buffers = new ArrayList<>();
    int[] values = new int[count];
    for (Communicator comm : ranks) {
      for (int i = 0; i < count; i++) {
        values[i] = i % PERIOD + comm.rank();
      }
      buffers.add(comm.allocate(DataType.INT32, count));
      Buffer.of(values).copyTo(buffers.getLast());
    }
    List<Work> calls = new ArrayList<>();
    for (Buffer buffer : buffers) {
      calls.add(ranks.get(calls.size()).submit(c -> c.allReduce(buffer, buffer, ReduceOp.SUM)));
    }
    calls.forEach(Work::await);
    for (Buffer buffer : buffers) {
      buffer.copyTo(Buffer.of(values));
      Optional<String> mismatch = findMismatch(values, ranks.getFirst().size());
      if (mismatch.isPresent()) {
        return mismatch;
      }
    }
    return Optional.empty();
  }

  static Optional<String> findMismatch(int[] sums, int size) {
    for (int i = 0; i < sums.length; i++) {
      int expected = (int) ((long) size * (i % PERIOD) + size * (size - 1L) / 2);
      if (sums[i] != expected) {
        return Optional.of(
            "element %d of %d is %d, not %d".formatted(i, sums.length, sums[i], expected));
      }
    }
    return Optional.empty();
  }
}
