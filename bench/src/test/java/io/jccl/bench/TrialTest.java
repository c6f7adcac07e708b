package io.jccl.bench;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;

import io.jccl.Buffer;
import io.jccl.Communicator;
import io.jccl.DataType;
import java.lang.foreign.MemorySegment;
import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.ValueSource;

/** The benchmark's check accepts right results, and no others. */
class TrialTest {
  @ParameterizedTest
  @EnumSource
  void checksEveryCollectiveEvenWithFewerElementsThanRanks(Collective collective) {
    onRanks(
        3,
        comm -> {
          for (Memory memory : Memory.values()) {
            runAndCheck(comm, Workload.float32Sum(collective, memory), 8);
            runAndCheck(comm, Workload.float32Sum(collective, memory), 8192);
          }
        });
  }

  @ParameterizedTest
  @EnumSource
  void checksEveryTypeAndOp(DataType type) {
    onRanks(
        2,
        comm -> {
          for (Reduction reduction : Reduction.values()) {
            runAndCheck(
                comm, new Workload(Collective.ALL_REDUCE, Memory.ARRAY, type, reduction), 4096);
          }
        });
  }

  @ParameterizedTest
  @ValueSource(ints = {0, 250, 251, 700, 999})
  void namesTheOneWrongElement(int index) {
    Buffer buffer = Buffer.of(new float[1000]);
    Pattern pattern = Pattern.input(DataType.FLOAT32, 1);
    pattern.write(buffer);
    MemorySegment element = buffer.slice(index, 1).segment();
    element.set(JAVA_BYTE, 0, (byte) 1);

    assertThatIllegalStateException()
        .isThrownBy(() -> pattern.check(buffer, "a call"))
        .withMessageStartingWith("wrong result of a call: element " + index + " is not");
  }

  private static void runAndCheck(Communicator comm, Workload workload, long bytes) {
    try (Trial trial = new Trial(comm, workload, bytes)) {
      trial.run(2);
      trial.check();
      trial.spoilResult();
      if (comm.rank() != 0) {
        assertThatIllegalStateException().isThrownBy(trial::check);
      }
    }
  }

  private static void onRanks(int size, Consumer<Communicator> body) {
    Communicator.initAll(size).stream()
        .map(
            comm ->
                CompletableFuture.runAsync(
                    () -> {
                      try (comm) {
                        body.accept(comm);
                      }
                    },
                    Thread.ofPlatform()::start))
        .toList()
        .forEach(CompletableFuture::join);
  }
}
