package io.jccl.engine;

import io.jccl.Buffer;
import io.jccl.Collectives;
import java.util.Arrays;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Broadcasts and gathers byte arrays whose length only the sender knows, by exchanging the lengths
 * first.
 */
public final class ByteArrayCollectives {
  /**
   * The largest total size for which one padded all-gather is used instead of a broadcast from each
   * rank.
   */
  private static final long MAX_PADDED_BYTES = 8 << 20;

  private ByteArrayCollectives() {}

  public static byte[] broadcast(Collectives comm, int rank, byte @Nullable [] data, int root) {
    int[] length = new int[1];
    // The argument is checked inside a group, so that a bad one counts as a refused call and the
    // peers learn of it.
    comm.group(
        calls -> {
          length[0] = rank == root ? requireData(data).length : 0;
          calls.broadcast(Buffer.of(length), Buffer.of(length), root);
        });
    byte[] copy = rank == root ? requireData(data).clone() : new byte[length[0]];
    comm.broadcast(Buffer.of(copy), Buffer.of(copy), root);
    return copy;
  }

  public static List<byte[]> allGather(Collectives comm, int size, byte[] data) {
    int[] lengths = new int[size];
    comm.group(
        calls ->
            calls.allGather(Buffer.of(new int[] {requireData(data).length}), Buffer.of(lengths)));
    List<byte[]> copies = Arrays.stream(lengths).mapToObj(byte[]::new).toList();
    int longest = Arrays.stream(lengths).max().orElse(0);
    if ((long) longest * size <= MAX_PADDED_BYTES) {
      byte[] all = new byte[longest * size];
      comm.allGather(Buffer.of(Arrays.copyOf(data, longest)), Buffer.of(all));
      for (int rank = 0; rank < size; rank++) {
        System.arraycopy(all, rank * longest, copies.get(rank), 0, lengths[rank]);
      }
    } else {
      comm.group(
          calls -> {
            for (int root = 0; root < size; root++) {
              calls.broadcast(Buffer.of(data), Buffer.of(copies.get(root)), root);
            }
          });
    }
    return copies;
  }

  private static byte[] requireData(byte @Nullable [] data) {
    if (data == null) {
      throw new IllegalArgumentException("data is null; expected this rank's bytes");
    }
    return data;
  }
}
