package io.jccl.engine;

import io.jccl.Buffer;
import io.jccl.Communicator;
import java.util.Arrays;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** Collectives on bytes whose length only their owner knows: the lengths go first. */
final class ByteArrays {
  private ByteArrays() {}

  static byte[] broadcast(Communicator comm, byte @Nullable [] data, int root) {
    int[] length = new int[1];
    // Checked inside a group, so that the peers hear of a refusal.
    comm.group(
        calls -> {
          length[0] = comm.rank() == root ? checked(data).length : 0;
          calls.broadcast(Buffer.of(length), Buffer.of(length), root);
        });
    byte[] copy = comm.rank() == root ? checked(data).clone() : new byte[length[0]];
    comm.broadcast(Buffer.of(copy), Buffer.of(copy), root);
    return copy;
  }

  static List<byte[]> allGather(Communicator comm, byte[] data) {
    int[] lengths = new int[comm.size()];
    comm.group(
        calls -> calls.allGather(Buffer.of(new int[] {checked(data).length}), Buffer.of(lengths)));
    List<byte[]> copies = Arrays.stream(lengths).mapToObj(byte[]::new).toList();
    comm.group(
        calls -> {
          for (int root = 0; root < copies.size(); root++) {
            calls.broadcast(Buffer.of(data), Buffer.of(copies.get(root)), root);
          }
        });
    return copies;
  }

  private static byte[] checked(byte @Nullable [] data) {
    if (data == null) {
      throw new IllegalArgumentException("data is null; expected this rank's bytes");
    }
    return data;
  }
}
