package io.jccl.reduce;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;

import io.jccl.DataType;
import io.jccl.call.ReduceOpKind;
import io.jccl.reduce.ReductionCase.OperandKind;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.ref.WeakReference;
import java.nio.channels.FileChannel;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;

/**
 * Checks each kernel against {@link ReferenceReducer}, whether the JIT has compiled it or not.
 * {@link CompiledKernelsTest} covers the compiled ones.
 */
class ReducerTest {
  private static final Map<KernelSpec, VectorKernel> PASSES = new HashMap<>();

  private final Random random = new Random(1);

  /** Which kernels do the bulk of each call. */
  enum Kernels {
    ARRAY,
    VECTOR,
    /** Only some of a reduction's passes have vector kernels, as during their warm-ups. */
    MIXED
  }

  @AfterAll
  static void dropKernels() {
    PASSES.clear();
  }

  private Reducer reducer(int ranks, Kernels kernels) {
    if (kernels == Kernels.ARRAY) {
      return new Reducer(ranks, null);
    }
    return new Reducer(
        ranks,
        spec ->
            kernels == Kernels.MIXED && random.nextBoolean()
                ? new VectorKernel(spec)
                : PASSES.computeIfAbsent(spec, ReducerTest::adopted));
  }

  private static VectorKernel adopted(KernelSpec spec) {
    VectorKernel kernel = new VectorKernel(spec);
    kernel.adopt();
    return kernel;
  }

  private void checkAllKernels(int ranks, ReductionCase testCase, OperandKind operandKind) {
    for (Kernels kernels : Kernels.values()) {
      if (kernels != Kernels.MIXED || ranks > 2) {
        try (Reducer reducer = reducer(ranks, kernels)) {
          testCase.check(reducer, operandKind);
        }
      }
    }
  }

  @ParameterizedTest
  @EnumSource
  void reducesEdgeCasesWithEveryOpAndRankCount(DataType type) {
    for (ReduceOpKind op : ReduceOpKind.values()) {
      for (int ranks : new int[] {1, 2, 3, 5, 8}) {
        checkAllKernels(
            ranks, ReductionCase.withEdgeCases(type, op, ranks, 255, random), OperandKind.ADDRESS);
      }
    }
  }

  @ParameterizedTest
  @EnumSource(names = {"INT8", "UINT8", "FLOAT8_E4M3", "FLOAT8_E5M2", "FLOAT16", "BFLOAT16"})
  void reducesEveryValueOfTheSmallTypes(DataType type) {
    for (ReduceOpKind op : ReduceOpKind.values()) {
      checkAllKernels(2, ReductionCase.exhaustive(type, op, random), OperandKind.NATIVE);
    }
  }

  @ParameterizedTest
  @EnumSource(names = {"INT8", "UINT8", "INT32", "UINT32", "INT64", "UINT64"})
  void dividesIntegersExactly(DataType type) {
    int count = 512;
    for (int ranks : new int[] {3, 6, 7, 11, 64, 65, 127}) {
      byte[] sums = ReductionCase.elements(type, count, i -> i < 256 ? i - 128 : random.nextLong());
      byte[][] inputs = Collections.nCopies(ranks, new byte[sums.length]).toArray(byte[][]::new);
      inputs[ranks - 1] = sums;
      try (Reducer reducer = reducer(ranks, Kernels.VECTOR)) {
        new ReductionCase(type, ReduceOpKind.AVG, List.of(inputs), random)
            .check(reducer, OperandKind.ADDRESS);
      }
    }
  }

  @ParameterizedTest
  @EnumSource(names = ".*FLOAT.*", mode = EnumSource.Mode.MATCH_ALL)
  void givesTheCanonicalNaNForAnyNaNScalar(DataType type) {
    byte[] input = ReductionCase.elements(type, 100, i -> i);
    double[] scalars = {Double.longBitsToDouble(-1), 1};
    checkAllKernels(
        2,
        new ReductionCase(type, ReduceOpKind.PRE_MUL_SUM, List.of(input, input), scalars, random),
        OperandKind.NATIVE);
  }

  @Test
  void averagesBytesOverMoreRanksThanAByteCounts() {
    try (Reducer reducer = reducer(300, Kernels.ARRAY)) {
      ReductionCase.withEdgeCases(DataType.UINT8, ReduceOpKind.AVG, 300, 100, random)
          .check(reducer, OperandKind.ADDRESS);
    }
  }

  @ParameterizedTest
  @CsvSource({
    "FLOAT32,SUM",
    "FLOAT64,PRE_MUL_SUM",
    "INT8,AVG",
    "FLOAT16,PRE_MUL_SUM",
    "BFLOAT16,AVG",
    "FLOAT8_E4M3,SUM",
    "FLOAT32,MIN"
  })
  void takesAnyLengthInAnyMemory(DataType type, ReduceOpKind op) {
    int[] counts = {
      0,
      1,
      2,
      7,
      8,
      31,
      33,
      63,
      64,
      65,
      127,
      128,
      129,
      2049,
      4096,
      4097,
      16_384 / type.byteSize() + 67
    };
    for (int ranks : new int[] {1, 2, 5}) {
      for (int count : counts) {
        ReductionCase testCase = ReductionCase.withEdgeCases(type, op, ranks, count, random);
        for (Kernels kernels : List.of(Kernels.ARRAY, Kernels.VECTOR)) {
          List<OperandKind> operandKinds =
              random.ints(ranks + 1, 0, 4).mapToObj(List.of(OperandKind.values())::get).toList();
          try (Reducer reducer = reducer(ranks, kernels)) {
            testCase.check(reducer, operandKinds, random.nextInt(-1, ranks));
          }
        }
      }
    }
  }

  @ParameterizedTest
  @EnumSource(names = {"ARRAY", "VECTOR"})
  void reachesPastTwoGigabytesOfAMappedFile(Kernels kernels, @TempDir Path folder)
      throws IOException {
    long farOffset = 5L << 30;
    try (Arena arena = Arena.ofConfined();
        FileChannel file =
            FileChannel.open(
                folder.resolve("sparse"),
                StandardOpenOption.CREATE_NEW,
                StandardOpenOption.SPARSE,
                StandardOpenOption.READ,
                StandardOpenOption.WRITE);
        Reducer reducer = reducer(2, kernels)) {
      MemorySegment mapped = file.map(FileChannel.MapMode.READ_WRITE, 0, farOffset + 100, arena);
      mapped.asSlice(0, 100).fill((byte) 3);
      mapped.asSlice(farOffset).fill((byte) 4);
      reducer.setInput(0, mapped.asReadOnly(), 0, 0);
      reducer.setInput(1, mapped.asReadOnly(), farOffset, 0);
      reducer.reduce(DataType.INT8, ReduceOpKind.PROD, mapped, farOffset, 100);
      assertThat(mapped.asSlice(farOffset).toArray(JAVA_BYTE)).containsOnly(12);
    }
  }

  @ParameterizedTest
  @CsvSource({"ARRAY,1", "ARRAY,64", "VECTOR,64"})
  void refusesAClosedSegment(Kernels kernels, int count) {
    MemorySegment open = MemorySegment.ofArray(new float[count]);
    MemorySegment closed;
    try (Arena arena = Arena.ofShared()) {
      closed = arena.allocate(open.byteSize());
    }
    try (Reducer reducer = reducer(2, kernels)) {
      reducer.setInput(0, open, 0, 0);
      reducer.setInput(1, closed, 0, 0);
      assertThatIllegalStateException()
          .isThrownBy(() -> reducer.reduce(DataType.FLOAT32, ReduceOpKind.SUM, open, 0, count));
    }
  }

  @ParameterizedTest
  @CsvSource({"1", "2", "3"})
  void keepsNoSegmentReachable(int ranks) {
    try (Reducer reducer = reducer(ranks, Kernels.VECTOR)) {
      WeakReference<int[]> array = reduceAnArray(reducer, ranks);
      System.gc();
      assertThat(array.get()).isNull();
    }
  }

  private static WeakReference<int[]> reduceAnArray(Reducer reducer, int ranks) {
    int[] array = new int[100];
    for (int rank = 0; rank < ranks; rank++) {
      reducer.setInput(rank, MemorySegment.ofArray(array), 0, 0);
    }
    reducer.reduce(DataType.INT32, ReduceOpKind.SUM, MemorySegment.ofArray(array), 0, array.length);
    return new WeakReference<>(array);
  }
}
