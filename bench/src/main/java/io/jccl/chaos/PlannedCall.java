package io.jccl.chaos;

import io.jccl.Buffer;
import io.jccl.Collectives;
import io.jccl.DataType;
import io.jccl.ReduceOp;
import java.util.List;
import java.util.function.IntUnaryOperator;
import java.util.stream.IntStream;

/**
 * One call of a program among {@code size} ranks, with its input values and expected output values.
 *
 * @param count the number of elements in a buffer, or in one part if the buffer has a part for each
 *     rank
 * @param root the root, or the distance of a shift
 * @param salt makes this call's values differ from those that earlier calls have left behind
 */
record PlannedCall(Kind kind, DataType type, ReduceOp op, int count, int root, int size, int salt) {
  /** The value of an output element that the call must not write. */
  static final int UNTOUCHED = -1;

  static final List<DataType> TYPES =
      List.of(DataType.INT32, DataType.INT64, DataType.FLOAT32, DataType.FLOAT64);

  private static final int MAX_SMALL_COUNT = 8_000;
  private static final int MAX_LARGE_COUNT = 600_000;

  enum Kind {
    ALL_REDUCE,
    REDUCE,
    REDUCE_SCATTER,
    BROADCAST,
    ALL_GATHER,
    GATHER,
    SCATTER,
    ALL_TO_ALL,
    UNEVEN_ALL_TO_ALL,
    BARRIER,
    /** Every rank sends to the rank that is a fixed distance ahead. */
    SHIFT,
    /** Only the root sends, to the next rank. */
    PASS
  }

  static PlannedCall draw(SeededRandom random, int size, boolean large) {
    Kind kind = random.pick(List.of(Kind.values()));
    int count =
        large
            ? random.logUniform(MAX_LARGE_COUNT / 10, MAX_LARGE_COUNT)
            : random.logUniform(1, MAX_SMALL_COUNT);
    return new PlannedCall(
        kind == Kind.PASS && size == 1 ? Kind.SHIFT : kind,
        random.pick(TYPES),
        random.pick(List.of(ReduceOp.SUM, ReduceOp.MAX)),
        random.oneIn(30) ? 0 : Math.ceilDiv(count, size),
        random.below(size),
        size,
        random.below(Integer.MAX_VALUE));
  }

  int sendCount() {
    return switch (kind) {
      case REDUCE_SCATTER, SCATTER, ALL_TO_ALL, UNEVEN_ALL_TO_ALL -> size * count;
      default -> count;
    };
  }

  int recvCount() {
    return switch (kind) {
      case ALL_GATHER, GATHER, ALL_TO_ALL, UNEVEN_ALL_TO_ALL -> size * count;
      default -> count;
    };
  }

  boolean mayBeInPlace() {
    return kind == Kind.ALL_REDUCE || kind == Kind.BROADCAST;
  }

  void issue(Collectives calls, int rank, Buffer send, Buffer recv) {
    switch (kind) {
      case ALL_REDUCE -> calls.allReduce(send, recv, op);
      case REDUCE -> calls.reduce(send, recv, op, root);
      case REDUCE_SCATTER -> calls.reduceScatter(send, recv, op);
      case BROADCAST -> calls.broadcast(send, recv, root);
      case ALL_GATHER -> calls.allGather(send, recv);
      case GATHER -> calls.gather(send, recv, root);
      case SCATTER -> calls.scatter(send, recv, root);
      case ALL_TO_ALL -> calls.allToAll(send, recv);
      case UNEVEN_ALL_TO_ALL -> calls.allToAll(parts(send, rank), parts(recv, rank));
      case BARRIER -> calls.barrier();
      case SHIFT ->
          calls.group(
              both -> {
                both.send(send, ahead(rank, root));
                both.recv(recv, ahead(rank, -root));
              });
      case PASS -> {
        if (rank == root) {
          calls.send(send, ahead(root, 1));
        } else if (rank == ahead(root, 1)) {
          calls.recv(recv, root);
        }
      }
    }
  }

  /**
   * Returns a rank's input by index. The values are 16-bit hashes, whose sums every type holds
   * exactly.
   */
  IntUnaryOperator input(int rank) {
    return i -> input(rank, i);
  }

  /** Returns a rank's expected output by index. */
  IntUnaryOperator expectedOutput(int rank) {
    return switch (kind) {
      case ALL_REDUCE -> this::reduced;
      case REDUCE -> onlyIf(rank == root, this::reduced);
      case REDUCE_SCATTER -> i -> reduced(rank * count + i);
      case BROADCAST -> input(root);
      case ALL_GATHER -> i -> input(i / count, i % count);
      case GATHER -> onlyIf(rank == root, i -> input(i / count, i % count));
      case SCATTER -> i -> input(root, rank * count + i);
      case ALL_TO_ALL -> i -> exchanged(rank, i);
      case UNEVEN_ALL_TO_ALL ->
          i -> i % count < partCount(rank, i / count) ? exchanged(rank, i) : UNTOUCHED;
      case BARRIER -> _ -> UNTOUCHED;
      case SHIFT -> input(ahead(rank, -root));
      case PASS -> onlyIf(rank == ahead(root, 1), input(root));
    };
  }

  private static IntUnaryOperator onlyIf(boolean receives, IntUnaryOperator values) {
    return receives ? values : _ -> UNTOUCHED;
  }

  private int input(int rank, int index) {
    int hash = (salt + index * 8 + rank) * 0x9E3779B1;
    return ((hash ^ (hash >>> 15)) * 0x85EBCA6B) >>> 16;
  }

  private int reduced(int index) {
    int result = 0;
    for (int rank = 0; rank < size; rank++) {
      int value = input(rank, index);
      result = op.equals(ReduceOp.SUM) ? result + value : Math.max(result, value);
    }
    return result;
  }

  private int exchanged(int rank, int index) {
    return input(index / count, rank * count + index % count);
  }

  private List<Buffer> parts(Buffer whole, int rank) {
    return IntStream.range(0, size)
        .mapToObj(peer -> whole.slice((long) peer * count, partCount(rank, peer)))
        .toList();
  }

  private int partCount(int rank, int peer) {
    return count * ((rank + peer + root) % 4) / 3;
  }

  private int ahead(int rank, int distance) {
    return Math.floorMod(rank + distance, size);
  }
}
