package io.jccl.cli.perf;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_FLOAT;
import static org.assertj.core.api.Assertions.assertThat;

import io.jccl.Buffer;
import io.jccl.Communicator;
import io.jccl.ReduceOp;
import java.lang.foreign.MemorySegment;
import java.lang.reflect.InvocationHandler;
import java.lang.reflect.Proxy;
import java.util.List;
import java.util.OptionalLong;
import java.util.function.UnaryOperator;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;

/** Tests that the result check accepts the real library, and rejects deliberately broken calls. */
class ResultCheckerTest {
  private interface AllReduce {
    void run(Communicator real, Buffer send, Buffer recv, ReduceOp op);
  }

  @ParameterizedTest
  @EnumSource(PerfCollective.class)
  void everyCollectiveIsCorrectForEveryTypeOpAndRoot(PerfCollective collective) throws Exception {
    for (int ranks : new int[] {1, collective == PerfCollective.HYPERCUBE ? 4 : 3}) {
      String allOpsAndRoots =
          (collective.reduces() ? " -o all" : "") + (collective.hasRoot() ? " -r all" : "");
      InProcessRun run =
          InProcessRun.run(
              collective + " -b 0 -e 10000 -i 10000 -n 1 -u 1 -d all -g " + ranks + allOpsAndRoots);
      assertThat(run.passed).isTrue();
      assertThat(run.rows)
          .hasSize(2 * 12 * (collective.reduces() ? 6 : 1) * (collective.hasRoot() ? ranks : 1))
          .allSatisfy(
              row -> {
                assertThat(row.outOfPlace().wrong()).hasValue(0);
                assertThat(row.inPlace().wrong())
                    .isEqualTo(
                        collective.hasInPlaceForm() ? OptionalLong.of(0) : OptionalLong.empty());
              });
    }
  }

  @Test
  void countsSingleWrongBits() throws Exception {
    InProcessRun run =
        InProcessRun.run(
            "all_reduce -g 2 -b 1M -e 1M -n 1",
            withAllReduce(
                (real, send, recv, op) -> {
                  real.allReduce(send, recv, op);
                  if (real.rank() == 1) {
                    MemorySegment bytes = recv.segment();
                    for (long at : new long[] {0, 1, 500_000, bytes.byteSize() - 1}) {
                      bytes.set(JAVA_BYTE, at, (byte) (bytes.get(JAVA_BYTE, at) ^ 1));
                    }
                  }
                }));
    assertThat(run.passed).isFalse();
    assertThat(run.failedChecks).isEqualTo(2);
    assertThat(run.rows.getFirst().outOfPlace().wrong()).hasValue(3);
    assertThat(run.rows.getFirst().inPlace().wrong()).hasValue(3);
  }

  @Test
  void anOutputThatIsNeverWrittenIsWrongEverywhere() throws Exception {
    InProcessRun run =
        InProcessRun.run(
            "all_reduce -g 2 -b 4K -e 4K -n 1 -d all -o all", withAllReduce((_, _, _, _) -> {}));
    assertThat(run.rows)
        .hasSize(72)
        .allSatisfy(
            row -> {
              assertThat(row.outOfPlace().wrong()).hasValue(2 * row.counts().count());
              assertThat(row.inPlace().wrong().orElseThrow()).isPositive();
            });
  }

  @Test
  void detectsAWrongOpAndMisplacedData() throws Exception {
    AllReduce otherOp =
        (real, send, recv, op) ->
            real.allReduce(send, recv, op.equals(ReduceOp.SUM) ? ReduceOp.MAX : ReduceOp.SUM);
    AllReduce firstHalfTwice =
        (real, send, recv, op) -> {
          real.allReduce(send, recv, op);
          recv.slice(0, recv.count() / 2).copyTo(recv.slice(recv.count() / 2, recv.count() / 2));
        };
    for (AllReduce fault : new AllReduce[] {otherOp, firstHalfTwice}) {
      assertThat(
              InProcessRun.run(
                      "all_reduce -g 3 -b 4K -e 4K -n 1 -d all -o all", withAllReduce(fault))
                  .rows)
          .hasSize(72)
          .allSatisfy(row -> assertThat(row.outOfPlace().wrong().orElseThrow()).isPositive());
    }
  }

  @Test
  void detectsDataFromTheWrongRank() throws Exception {
    UnaryOperator<Communicator> wrongRoot =
        real ->
            proxy(
                (_, method, arguments) -> {
                  if (method.getName().equals("broadcast")) {
                    arguments[2] = 1;
                  }
                  return method.invoke(real, arguments);
                });
    assertThat(InProcessRun.run("broadcast -g 2 -b 4K -e 4K -n 1", wrongRoot).passed).isFalse();
  }

  @ParameterizedTest
  @CsvSource({
    "2, 4096, 1.007, true",
    "2, 4096, 1.009, false",
    "2, 4092, 1.001, false",
    "2, 4096, NaN, false",
    "1000, 4096, 1.04, false"
  })
  void aCompressedSumIsCheckedAgainstItsErrorBound(
      int machines, int bytes, float factor, boolean passes) throws Exception {
    AllReduce scaled =
        (real, send, recv, op) -> {
          real.allReduce(send, recv, op);
          float[] sums = recv.segment().toArray(JAVA_FLOAT);
          IntStream.range(0, sums.length).forEach(i -> sums[i] *= factor);
          Buffer.of(sums).copyTo(recv);
        };
    for (String op : List.of("sum", "avg", "mulsum")) {
      String flags = "all_reduce -g 2 -n 1 -o %s -b %d -e %d".formatted(op, bytes, bytes);
      assertThat(
              InProcessRun.run(flags, new CompressionRounding(machines), withAllReduce(scaled))
                  .passed)
          .as(op)
          .isEqualTo(passes);
    }
  }

  private static UnaryOperator<Communicator> withAllReduce(AllReduce fault) {
    return real ->
        proxy(
            (_, method, arguments) -> {
              if (!method.getName().equals("allReduce")) {
                return method.invoke(real, arguments);
              }
              fault.run(
                  real, (Buffer) arguments[0], (Buffer) arguments[1], (ReduceOp) arguments[2]);
              return null;
            });
  }

  private static Communicator proxy(InvocationHandler handler) {
    return (Communicator)
        Proxy.newProxyInstance(
            Communicator.class.getClassLoader(), new Class<?>[] {Communicator.class}, handler);
  }
}
