package io.jccl.testing;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static org.assertj.core.api.Assertions.assertThat;

import io.jccl.Buffer;
import io.jccl.Collectives;
import io.jccl.Communicator;
import io.jccl.DataType;
import io.jccl.ReduceOp;
import io.jccl.call.CallKind;
import io.jccl.call.ReduceOpKind;
import io.jccl.reduce.ReferenceReducer;
import java.io.ByteArrayOutputStream;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;
import java.util.List;
import java.util.SplittableRandom;
import java.util.stream.IntStream;

/**
 * Runs one collective on random input, and compares the result byte for byte with that of a
 * reference implementation. The memory around the buffers must not change. Every rank derives the
 * inputs of all ranks from the seed.
 *
 * @param count the number of elements in the shorter buffer, or in one part of an all-to-all
 * @param memory the kind of memory of this rank's buffers
 */
public record CollectiveCase(
    CallKind kind,
    DataType type,
    ReduceOpKind op,
    int count,
    int root,
    boolean inPlace,
    MemoryKind memory,
    long seed) {

  public static final List<CallKind> KINDS =
      List.of(
          CallKind.ALL_REDUCE,
          CallKind.REDUCE,
          CallKind.REDUCE_SCATTER,
          CallKind.BROADCAST,
          CallKind.ALL_GATHER,
          CallKind.ALL_TO_ALL,
          CallKind.GATHER,
          CallKind.SCATTER);

  /** The number of guard elements before and after each buffer. No call may write to them. */
  private static final int GUARD = 3;

  public void check(Communicator comm) {
    int size = comm.size();
    int rank = comm.rank();
    int sendCount = count * (sendsParts() ? size : 1);
    int recvCount = count * (receivesParts() ? size : 1);
    boolean shared = inPlace && kind != CallKind.ALL_TO_ALL;
    List<byte[]> inputs = IntStream.range(0, size).mapToObj(r -> bits(r, sendCount)).toList();
    try (Arena arena = Arena.ofConfined();
        Buffer first = guarded(comm, arena, shared ? Math.max(sendCount, recvCount) : sendCount);
        Buffer second = shared ? first : guarded(comm, arena, recvCount)) {
      long own = shared ? (long) rank * count : 0;
      Buffer send = first.slice(GUARD + (receivesParts() ? own : 0), sendCount);
      long recvAt = GUARD + (sendsParts() ? own : 0);
      Buffer recv = second.slice(recvAt, recvCount);
      send.segment().copyFrom(MemorySegment.ofArray(inputs.get(rank)));
      byte[] firstBefore = bytes(first);
      byte[] expected = bytes(second);
      boolean writes = kind.usesRecvBuffer(rank == root);
      if (writes) {
        byte[] result = result(inputs, rank);
        System.arraycopy(result, 0, expected, (int) recvAt * type.byteSize(), result.length);
      }

      call(comm, kind.usesSendBuffer(rank == root) ? send : null, writes ? recv : null, rank);

      assertThat(Arrays.mismatch(bytes(second), expected))
          .as("first wrong byte on rank %d of %d in %s", rank, size, this)
          .isEqualTo(-1);
      assertThat(shared || Arrays.equals(bytes(first), firstBefore))
          .as("input unchanged on rank %d of %d in %s", rank, size, this)
          .isTrue();
    }
  }

  public static ReduceOp reduceOp(ReduceOpKind op, double scalar) {
    return switch (op) {
      case SUM -> ReduceOp.SUM;
      case PROD -> ReduceOp.PROD;
      case MAX -> ReduceOp.MAX;
      case MIN -> ReduceOp.MIN;
      case AVG -> ReduceOp.AVG;
      case PRE_MUL_SUM -> ReduceOp.preMulSum(scalar);
    };
  }

  private void call(Collectives calls, Buffer send, Buffer recv, int rank) {
    ReduceOp how = reduceOp(op, scalar(rank));

    switch (kind) {
      case ALL_REDUCE -> calls.allReduce(send, recv, how);
      case REDUCE -> calls.reduce(send, recv, how, root);
      case REDUCE_SCATTER -> calls.reduceScatter(send, recv, how);
      case BROADCAST -> calls.broadcast(send, recv, root);
      case ALL_GATHER -> calls.allGather(send, recv);
      case ALL_TO_ALL -> calls.allToAll(send, recv);
      case GATHER -> calls.gather(send, recv, root);
      case SCATTER -> calls.scatter(send, recv, root);
      default -> throw new AssertionError(kind);
    }
  }

  private byte[] result(List<byte[]> inputs, int rank) {
    int length = count * type.byteSize();
    int from = sendsParts() ? rank * length : 0;
    List<byte[]> mine =
        inputs.stream().map(in -> Arrays.copyOfRange(in, from, from + length)).toList();
    if (kind.reduces()) {
      double[] scalars =
          IntStream.range(0, inputs.size()).mapToDouble(CollectiveCase::scalar).toArray();
      return ReferenceReducer.reduce(type, op, mine, scalars);
    }
    if (!receivesParts()) {
      return mine.get(root);
    }
    ByteArrayOutputStream joined = new ByteArrayOutputStream();
    mine.forEach(joined::writeBytes);
    return joined.toByteArray();
  }

  private boolean sendsParts() {
    return kind == CallKind.REDUCE_SCATTER
        || kind == CallKind.SCATTER
        || kind == CallKind.ALL_TO_ALL;
  }

  private boolean receivesParts() {
    return kind == CallKind.ALL_GATHER || kind == CallKind.GATHER || kind == CallKind.ALL_TO_ALL;
  }

  private static double scalar(int rank) {
    return 2 - 3 * rank;
  }

  private Buffer guarded(Communicator comm, Arena arena, int elements) {
    Buffer buffer = memory.make(comm, arena, type, elements + 2 * GUARD);
    buffer.segment().fill((byte) 0x5a);
    return buffer;
  }

  private byte[] bits(int rank, int elements) {
    byte[] bits = new byte[elements * type.byteSize()];
    new SplittableRandom(seed * 1024 + rank).nextBytes(bits);
    return bits;
  }

  private static byte[] bytes(Buffer buffer) {
    return buffer.segment().toArray(JAVA_BYTE);
  }
}
