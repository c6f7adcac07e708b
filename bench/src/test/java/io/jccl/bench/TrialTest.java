package io.jccl.bench;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;

import io.jccl.Buffer;
import io.jccl.Communicator;
import io.jccl.DataType;
import java.lang.foreign.MemorySegment;
import java.lang.reflect.InvocationHandler;
import java.lang.reflect.Proxy;
import java.util.ArrayList;
import java.util.List;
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
  @ValueSource(ints = {0, 250, 251, 700, 514_047, 514_048, 599_999})
  void namesTheOneWrongElement(int index) {
    Buffer buffer = Buffer.of(new float[600_000]);
    Pattern pattern = Pattern.input(DataType.FLOAT32, 1);
    pattern.write(buffer);
    MemorySegment element = buffer.slice(index, 1).segment();
    element.set(JAVA_BYTE, 0, (byte) 1);

    assertThatIllegalStateException()
        .isThrownBy(() -> pattern.check(buffer, "a call"))
        .withMessageStartingWith("wrong result of a call: element " + index + " is not");
  }

  @ParameterizedTest
  @EnumSource(names = "SENDRECV", mode = EnumSource.Mode.EXCLUDE)
  void refusesTheResultOfAnEarlierCall(Collective collective) {
    onRanks(
        2,
        comm -> {
          Workload workload = Workload.float32Sum(collective, Memory.PLAIN);
          try (Trial trial = new Trial(repeatingItsFirstResult(comm), workload, 8)) {
            trial.run(2);
            assertThatIllegalStateException()
                .isThrownBy(trial::check)
                .withMessageStartingWith("wrong result");
          }
        });
  }

  @ParameterizedTest
  @EnumSource
  void refusesACallThatWasNotMade(Collective collective) {
    onRanks(
        2,
        comm -> {
          try (Trial trial = new Trial(comm, Workload.float32Sum(collective, Memory.SHARED), 64)) {
            trial.run(1);
            if (comm.rank() == 1) {
              assertThatIllegalStateException().isThrownBy(() -> trial.check(() -> {}));
            }
          }
        });
  }

  private static Communicator repeatingItsFirstResult(Communicator real) {
    List<byte[]> results = new ArrayList<>();
    InvocationHandler stale =
        (_, method, arguments) -> {
          Object answer = method.invoke(real, arguments);
          if (arguments != null && arguments[1] instanceof Buffer recv) {
            results.add(recv.segment().toArray(JAVA_BYTE));
            recv.segment().copyFrom(MemorySegment.ofArray(results.getFirst()));
          }
          return answer;
        };
    return (Communicator)
        Proxy.newProxyInstance(
            Communicator.class.getClassLoader(), new Class<?>[] {Communicator.class}, stale);
  }

  private static void runAndCheck(Communicator comm, Workload workload, long bytes) {
    try (Trial trial = new Trial(comm, workload, bytes)) {
      trial.run(2);
      trial.check();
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
