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
  private static final int GUARD_ELEMENTS = 3;

  public void check(Communicator comm) {
    int size = comm.size();
    int rank = comm.rank();
    int sendCount = count * (sendsPartPerRank() ? size : 1);
    int recvCount = count * (receivesPartPerRank() ? size : 1);
    boolean usesOneBuffer = inPlace && kind != CallKind.ALL_TO_ALL;
    List<byte[]> inputs =
        IntStream.range(0, size).mapToObj(r -> randomInput(r, sendCount)).toList();
    try (Arena arena = Arena.ofConfined();
        Buffer sendStorage =
            guardedBuffer(comm, arena, usesOneBuffer ? Math.max(sendCount, recvCount) : sendCount);
        Buffer recvStorage = usesOneBuffer ? sendStorage : guardedBuffer(comm, arena, recvCount)) {
      long ownPartOffset = usesOneBuffer ? (long) rank * count : 0;
      Buffer send =
          sendStorage.slice(
              GUARD_ELEMENTS + (receivesPartPerRank() ? ownPartOffset : 0), sendCount);
      long recvOffset = GUARD_ELEMENTS + (sendsPartPerRank() ? ownPartOffset : 0);
      Buffer recv = recvStorage.slice(recvOffset, recvCount);
      send.segment().copyFrom(MemorySegment.ofArray(inputs.get(rank)));
      byte[] sendStorageBefore = toBytes(sendStorage);
      byte[] expected = toBytes(recvStorage);
      boolean writes = kind.usesRecvBuffer(rank == root);
      if (writes) {
        byte[] result = expectedResult(inputs, rank);
        System.arraycopy(result, 0, expected, (int) recvOffset * type.byteSize(), result.length);
      }

      Buffer input = kind.usesSendBuffer(rank == root) ? send : null;
      call(comm, kind, input, writes ? recv : null, reduceOp(op, scalar(rank)), root);

      assertThat(Arrays.mismatch(toBytes(recvStorage), expected))
          .as("first wrong byte on rank %d of %d in %s", rank, size, this)
          .isEqualTo(-1);
      assertThat(usesOneBuffer || Arrays.equals(toBytes(sendStorage), sendStorageBefore))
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

  /** Makes a collective of any of the {@link #KINDS}. */
  public static void call(
      Collectives calls, CallKind kind, Buffer send, Buffer recv, ReduceOp reduceOp, int root) {
    switch (kind) {
      case ALL_REDUCE -> calls.allReduce(send, recv, reduceOp);
      case REDUCE -> calls.reduce(send, recv, reduceOp, root);
      case REDUCE_SCATTER -> calls.reduceScatter(send, recv, reduceOp);
      case BROADCAST -> calls.broadcast(send, recv, root);
      case ALL_GATHER -> calls.allGather(send, recv);
      case ALL_TO_ALL -> calls.allToAll(send, recv);
      case GATHER -> calls.gather(send, recv, root);
      case SCATTER -> calls.scatter(send, recv, root);
      default -> throw new AssertionError(kind);
    }
  }

  private byte[] expectedResult(List<byte[]> inputs, int rank) {
    int length = count * type.byteSize();
    int offset = sendsPartPerRank() ? rank * length : 0;
    List<byte[]> parts =
        inputs.stream().map(in -> Arrays.copyOfRange(in, offset, offset + length)).toList();
    if (kind.reduces()) {
      double[] scalars =
          IntStream.range(0, inputs.size()).mapToDouble(CollectiveCase::scalar).toArray();
      return ReferenceReducer.reduce(type, op, parts, scalars);
    }
    if (!receivesPartPerRank()) {
      return parts.get(root);
    }
    ByteArrayOutputStream joined = new ByteArrayOutputStream();
    parts.forEach(joined::writeBytes);
    return joined.toByteArray();
  }

  private boolean sendsPartPerRank() {
    return kind == CallKind.REDUCE_SCATTER
        || kind == CallKind.SCATTER
        || kind == CallKind.ALL_TO_ALL;
  }

  private boolean receivesPartPerRank() {
    return kind == CallKind.ALL_GATHER || kind == CallKind.GATHER || kind == CallKind.ALL_TO_ALL;
  }

  private static double scalar(int rank) {
    return 2 - 3 * rank;
  }

  private Buffer guardedBuffer(Communicator comm, Arena arena, int elements) {
    Buffer buffer = memory.create(comm, arena, type, elements + 2 * GUARD_ELEMENTS);
    buffer.segment().fill((byte) 0x5a);
    return buffer;
  }

  private byte[] randomInput(int rank, int elements) {
    byte[] input = new byte[elements * type.byteSize()];
    new SplittableRandom(seed * 1024 + rank).nextBytes(input);
    return input;
  }

  private static byte[] toBytes(Buffer buffer) {
    return buffer.segment().toArray(JAVA_BYTE);
  }
}
