package io.jccl.reduce;

import static org.assertj.core.api.Assertions.assertThat;

import io.jccl.DataType;
import io.jccl.call.Op;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

class ReducerTest {
  @ParameterizedTest
  @EnumSource
  void agreesWithTheReference(DataType type) {
    Random random = new Random(1);
    int count = 4500;
    for (int ranks : new int[] {1, 2, 5}) {
      try (Reducer reducer = new Reducer(ranks)) {
        for (Op op : Op.values()) {
          List<byte[]> inputs = new ArrayList<>();
          double[] scalars = random.ints(ranks, -9, 9).asDoubleStream().toArray();
          for (int rank = 0; rank < ranks; rank++) {
            inputs.add(new byte[count * type.byteSize()]);
            random.nextBytes(inputs.getLast());
            reducer.source(rank, MemorySegment.ofArray(inputs.getLast()), 0, scalars[rank]);
          }
          byte[] result = new byte[count * type.byteSize()];
          reducer.reduce(type, op, MemorySegment.ofArray(result), 0, count);
          assertThat(result)
              .as("%s of %d", op, ranks)
              .isEqualTo(Reference.reduce(type, op, inputs, scalars));
        }
      }
    }
  }
}
