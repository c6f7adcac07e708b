package io.jccl.cuda;

import static io.jccl.ReduceOp.SUM;
import static io.jccl.cuda.Protocol.LOW_LATENCY;
import static org.assertj.core.api.Assertions.assertThat;

import io.jccl.Buffer;
import io.jccl.DataType;
import io.jccl.ReduceOp;
import io.jccl.call.ReduceOpKind;
import io.jccl.cuda.abi.KernelLimits;
import io.jccl.reduce.ReferenceReducer;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.function.BiFunction;
import java.util.function.IntUnaryOperator;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * Checks that every kernel gives the reference's result bit for bit, and writes nothing but its
 * output.
 */
@ExtendWith(NeedsGpu.class)
class GpuArithmeticTest {
  private static final List<CallMode> STREAM_MODES =
      List.of(CallMode.PRIVATE_STREAM, CallMode.EXPOSED_STREAM);
  private static final int MARGIN = 32;

  private static final double[] SPECIAL = {
    0.0,
    -0.0,
    1,
    -1,
    Double.NaN,
    Double.POSITIVE_INFINITY,
    Double.NEGATIVE_INFINITY,
    Float.MIN_VALUE,
    Float.MAX_VALUE,
    -Float.MAX_VALUE,
    Double.MIN_VALUE,
    Double.MAX_VALUE
  };

  private final Random random = new Random(1);

  /** The ranks' inputs, and the expected result. */
  @SuppressWarnings("ArrayRecordComponent") // cases are never compared
  private record Case(
      DataType type, ReduceOpKind op, List<byte[]> inputs, double[] scalars, byte[] result) {}

  @ParameterizedTest
  @ValueSource(ints = {1, 2, 3, 4, 8})
  void everyTypeAndOp(int ranks) {
    try (GpuRanks fused = new GpuRanks(ranks, CallMode.PRIVATE_STREAM);
        GpuRanks separate = new GpuRanks(ranks, CallMode.EXPOSED_STREAM)) {
      for (DataType type : DataType.values()) {
        for (ReduceOpKind op : ReduceOpKind.values()) {
          for (int bytes : new int[] {2008, 9016}) { // one channel and several
            Case sample = sample(type, op, ranks, bytes / type.byteSize());
            check(fused, sample, _ -> 0, random.nextBoolean());
            check(separate, sample, _ -> 0, random.nextBoolean());
          }
        }
      }
    }
  }

  @ParameterizedTest
  @EnumSource
  @Tag("slow")
  void everyTypeAndOpInLongCalls(Protocol protocol) {
    try (GpuRanks ranks = GpuRanks.asSeparateGpus(3, "NCCL_MAX_NCHANNELS=2")) {
      RankInternals first = ranks.internals(0);
      int bytes =
          24 + (protocol == LOW_LATENCY ? first.oneRoundBytes() : first.oneStagedRoundBytes());
      List<UserMemory> memory = ranks.allocate(protocol, 4L * bytes);
      for (DataType type : DataType.values()) {
        for (ReduceOpKind op : ReduceOpKind.values()) {
          Case sample = sample(type, op, 3, bytes / type.byteSize());
          memory.forEach(UserMemory::rewind);
          check(
              ranks,
              sample,
              _ -> 0,
              random.nextBoolean(),
              (rank, count) -> memory.get(rank).take(type, count));
        }
      }
    }
  }

  @ParameterizedTest
  @EnumSource(names = {"FLOAT16", "BFLOAT16", "FLOAT8_E4M3", "FLOAT8_E5M2", "INT8", "UINT8"})
  void everyValueOfTheShortTypes(DataType type) {
    int count = 1 << 16;
    byte[][] inputs = new byte[2][count * type.byteSize()];
    ByteBuffer first = inMachineOrder(inputs[0]);
    ByteBuffer second = inMachineOrder(inputs[1]);
    for (int i = 0; i < count; i++) {
      if (type.byteSize() == 1) { // One-byte types also get every pair of values.
        first.put((byte) i);
        second.put((byte) (i >> 8));
      } else {
        first.putShort((short) i);
        second.putShort((short) (i + random.nextInt(2048)));
      }
    }
    try (GpuRanks ranks = new GpuRanks(2, CallMode.PRIVATE_STREAM)) {
      for (ReduceOpKind op : ReduceOpKind.values()) {
        check(ranks, caseOf(type, op, List.of(inputs)), _ -> 0, false);
      }
    }
  }

  @ParameterizedTest
  @EnumSource(names = {"UINT8", "BFLOAT16", "FLOAT32", "INT64"})
  void anyCountAndAlignment(DataType type) {
    for (CallMode mode : STREAM_MODES) {
      try (GpuRanks ranks = new GpuRanks(3, mode)) {
        int oneRound = ranks.internals(0).oneRoundBytes() / type.byteSize();
        int twoRounds = ranks.internals(0).twoRoundBytes() / type.byteSize();
        int[] counts = {
          0, 1, 2, 15, 17, 513, oneRound, oneRound + 1, twoRounds, twoRounds + 1, 40_001
        };
        for (int count : counts) {
          Case sample = sample(type, ReduceOpKind.SUM, 3, count);
          for (boolean inPlace : new boolean[] {false, true}) {
            check(ranks, sample, _ -> 0, inPlace);
            check(ranks, sample, _ -> 1, inPlace);
            check(ranks, sample, rank -> rank + random.nextInt(14), inPlace);
          }
        }
      }
    }
  }

  @ParameterizedTest
  @EnumSource
  @Tag("slow")
  void longInputs(CallMode mode) {
    Case sample = sample(DataType.INT32, ReduceOpKind.SUM, 3, 3_000_003);
    try (GpuRanks ranks = new GpuRanks(3, mode)) {
      check(ranks, sample, _ -> 0, false);
      check(ranks, sample, _ -> 3, true);
      check(ranks, sample, rank -> rank, false);
    }
  }

  @ParameterizedTest
  @EnumSource
  void theMaximumNumberOfRanks(CallMode mode) {
    try (GpuRanks ranks = new GpuRanks(KernelLimits.MAX_RANKS, mode)) {
      for (int count : new int[] {5, 20_001}) {
        check(
            ranks, sample(DataType.FLOAT32, ReduceOpKind.AVG, ranks.size(), count), _ -> 0, false);
      }
    }
  }

  /** Runs a case on buffers that start {@code offsets} elements after an aligned address. */
  private void check(GpuRanks ranks, Case sample, IntUnaryOperator offsets, boolean inPlace) {
    check(
        ranks,
        sample,
        offsets,
        inPlace,
        (rank, count) -> ranks.rank(rank).allocate(sample.type, count));
  }

  private void check(
      GpuRanks ranks,
      Case sample,
      IntUnaryOperator offsets,
      boolean inPlace,
      BiFunction<Integer, Integer, Buffer> allocateOnRank) {
    int size = sample.type.byteSize();
    int count = sample.result.length / size;
    List<Buffer> allocations = new ArrayList<>();
    List<byte[]> expected = new ArrayList<>();
    for (int rank = 0; rank < ranks.size(); rank++) {
      int sendAt = offsets.applyAsInt(rank);
      int recvAt = inPlace ? sendAt : (count / 16 * 16 + MARGIN) + offsets.applyAsInt(rank);
      byte[] image = new byte[2 * (count + MARGIN) * size];
      Arrays.fill(image, (byte) 0x5a);
      System.arraycopy(sample.inputs.get(rank), 0, image, sendAt * size, count * size);
      Buffer allocation = allocateOnRank.apply(rank, image.length / size);
      GpuRanks.write(image, allocation);
      allocations.add(allocation);
      System.arraycopy(sample.result, 0, image, recvAt * size, count * size);
      expected.add(image);
      ReduceOp op = reduceOp(sample.op, sample.scalars[rank]);
      ranks.start(
          rank,
          c -> c.allReduce(allocation.slice(sendAt, count), allocation.slice(recvAt, count), op));
    }
    for (int rank = 0; rank < ranks.size(); rank++) {
      ranks.finish(rank);
      assertThat(Arrays.mismatch(GpuRanks.bytes(allocations.get(rank)), expected.get(rank)))
          .as("first wrong byte of %s of %d x %s on rank %d", sample.op, count, sample.type, rank)
          .isEqualTo(-1);
      allocations.get(rank).close();
    }
  }

  private Case sample(DataType type, ReduceOpKind op, int ranks, int count) {
    return caseOf(type, op, IntStream.range(0, ranks).mapToObj(_ -> input(type, count)).toList());
  }

  private Case caseOf(DataType type, ReduceOpKind op, List<byte[]> inputs) {
    double[] scalars =
        random
            .doubles(inputs.size(), -300, 300)
            .map(scalar -> type.isFloatingPoint() ? scalar / 100 : Math.rint(scalar))
            .toArray();
    return new Case(type, op, inputs, scalars, ReferenceReducer.reduce(type, op, inputs, scalars));
  }

  /**
   * Returns random bits. For 32- and 64-bit floats, random bits would seldom be special values, or
   * close enough to each other to round, so two thirds are replaced by such values.
   */
  private byte[] input(DataType type, int count) {
    byte[] input = new byte[count * type.byteSize()];
    random.nextBytes(input);
    ByteBuffer bytes = inMachineOrder(input);
    boolean longFloat = type == DataType.FLOAT32 || type == DataType.FLOAT64;
    for (int i = 0; longFloat && i < count * 2 / 3; i++) {
      double value =
          i < count / 3 ? SPECIAL[random.nextInt(SPECIAL.length)] : random.nextGaussian();
      if (type == DataType.FLOAT32) {
        bytes.putFloat((float) value);
      } else {
        bytes.putDouble(value);
      }
    }
    return input;
  }

  private static ByteBuffer inMachineOrder(byte[] bytes) {
    return ByteBuffer.wrap(bytes).order(ByteOrder.nativeOrder());
  }

  private static ReduceOp reduceOp(ReduceOpKind op, double scalar) {
    return switch (op) {
      case SUM -> ReduceOp.SUM;
      case PROD -> ReduceOp.PROD;
      case MAX -> ReduceOp.MAX;
      case MIN -> ReduceOp.MIN;
      case AVG -> ReduceOp.AVG;
      case PRE_MUL_SUM -> ReduceOp.preMulSum(scalar);
    };
  }
}
