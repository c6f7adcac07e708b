package io.jccl.cli.perf;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.within;

import io.jccl.Communicator;
import java.lang.reflect.Proxy;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class FlagsTest {
  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          -b 8 -e 100 -f 3          | [8, 24, 72]
          -b 0 -e 4 -f 2            | [0, 1, 2, 4]
          -b 1.5k -e 4K -i 1KB      | [1536, 2560, 3584]
          --minbytes=1G --maxbytes 1g | [1073741824]
          -b31M                     | [32505856, 33554432]
          -b 1e15 -e 1e15 -f 2000000000 | [1000000000000000]
          """)
  void stepsThroughSizes(String flags, String sizes) {
    assertThat(InProcessRun.parse("all_reduce " + flags).sizes().boxed().toList())
        .hasToString(sizes);
  }

  /**
   * The expected values are for 1000 bytes of float on 4 ranks, and follow the formulas of
   * nccl-tests.
   */
  @ParameterizedTest
  @CsvSource({
    "all_reduce,     1000, 250, 1000, 1.5,  sum,  -1",
    "all_gather,      960,  60,  960, 0.75, none, -1",
    "reduce_scatter,  960,  60,  960, 0.75, sum,  -1",
    "broadcast,      1000, 250, 1000, 1,    none,  0",
    "reduce,         1000, 250, 1000, 1,    sum,   0",
    "alltoall,        960,  60,  960, 0.75, none, -1",
    "alltoallv,       960,  60,  960, 0.75, none, -1",
    "gather,          960,  60,  960, 0.75, none,  0",
    "scatter,         960,  60,  960, 0.75, none,  0",
    "sendrecv,       1000, 250, 1000, 1,    sum,  -1",
    "hypercube,       960,  60,  720, 1,    '',   -1"
  })
  void followsTheFormulasOfNcclTests(
      String collective, long size, long count, long algBwBytes, double factor, String op, int root)
      throws Exception {
    ResultRow row = InProcessRun.run(collective + " -b 1000 -e 1000 -g 4 -n 2").rows.getFirst();
    assertThat(row.counts().bytes()).isEqualTo(size);
    assertThat(row.counts().count()).isEqualTo(count);
    assertThat(row.counts().config().opLabel()).isEqualTo(op);
    assertThat(row.counts().config().root()).isEqualTo(root);
    ResultRow.Measurement measurement = row.outOfPlace();
    assertThat(measurement.algBw() * measurement.micros() * 1e3)
        .isCloseTo((double) algBwBytes, within(1e-6));
    assertThat(measurement.busBw() / measurement.algBw()).isCloseTo(factor, within(1e-9));
  }

  @Test
  void alltoallvSendsMoreToFartherRanks() {
    CallCounts counts =
        CallCounts.of(
            new SweepConfig(PerfCollective.ALLTOALLV, PerfType.INT8, PerfOp.SUM, -1, 4), 1024);
    long[] fromRankOne = {
      counts.allToAllVCount(1, 0),
      counts.allToAllVCount(1, 1),
      counts.allToAllVCount(1, 2),
      counts.allToAllVCount(1, 3)
    };
    assertThat(fromRankOne).containsExactly(512, 0, 160, 336);
    assertThat(counts.bytes()).isEqualTo(1008);
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "all_reduce -m 3 -z 1 -a 0 --buffers array -d all",
        "sendrecv -m 3 -z 3 -I 1 -a 2 --buffers shared",
        "all_gather -t 2 -p 1 -z 2 -C 1 -a 3 -c 3 -T 60",
        "alltoallv -m 2 -G 0 -R 0 -x 0 -D 0 -V 16 -M 0 -y 0 -o sum -r 0"
      })
  void allModesGiveCorrectResults(String arguments) throws Exception {
    InProcessRun run = InProcessRun.run(arguments + " -g 2 -b 1K -e 256K -f 256 -n 3");
    assertThat(run.rows)
        .isNotEmpty()
        .allSatisfy(row -> assertThat(row.outOfPlace().wrong()).hasValue(0));
    assertThat(run.passed).isTrue();
  }

  @Test
  void makesTheCallsThatWereAskedFor() throws Exception {
    Map<String, Integer> plain = countCalls("-n 5 -c 0");
    assertThat(plain).containsEntry("allReduce", 2 * (1 + 5));
    assertThat(countCalls("-n 5 -c 3 -N 2")).containsEntry("allReduce", 2 * 2 * (1 + 5 + 3));
    assertThat(countCalls("-n 5 -c 0 -m 4")).containsEntry("group", 2 * 5);
    assertThat(countCalls("-n 5 -c 0 -z 1")).containsEntry("barrier", plain.get("barrier") + 2 * 5);
  }

  private static Map<String, Integer> countCalls(String flags) throws InterruptedException {
    Map<String, Integer> calls = new ConcurrentHashMap<>();
    InProcessRun.run(
        "all_reduce -b 8 -e 8 " + flags,
        real ->
            (Communicator)
                Proxy.newProxyInstance(
                    Communicator.class.getClassLoader(),
                    new Class<?>[] {Communicator.class},
                    (_, method, arguments) -> {
                      calls.merge(method.getName(), 1, Integer::sum);
                      return method.invoke(real, arguments);
                    }));
    return calls;
  }

  @Test
  void iterationStatsUseTheSlowestRankAndSkipIterations() {
    IterationStats stats =
        new IterationStats(new double[][] {{9, 1, 4}, {1, 2, 1}, {1, 1, 1}, {1, 1, 3}}, 2, 1);
    assertThat(stats.times).containsExactly(9e6, 2e6, 4e6);
    assertThat(stats.byProcess[1]).containsExactly(1e6, 1e6, 3e6);
    assertThat(
            new double[] {
              stats.min(), stats.percentile(99), stats.mean(), stats.standardDeviation()
            })
        .containsExactly(2e6, 4e6, 3e6, 1e6);
  }

  @ParameterizedTest
  @CsvSource({
    "0.314, 7, '   0.31'",
    "23431.84, 7, 23431.8",
    "9999.999, 7, 10000.0",
    "234318.4, 7, ' 234318'",
    "12345678, 7, 1.2e+07",
    "1234567, 6, ' 1e+06'"
  })
  void numbersFitTheirColumns(double value, int width, String text) {
    assertThat(TableReport.formatToWidth(value, width)).isEqualTo(text);
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          all_reduce -R 2                   | -R (--local_register) cannot apply
          all_reduce -x 1                   | -x (--cta_policy) cannot apply
          all_reduce -D 1                   | -D (--device_implementation) cannot apply
          all_reduce -V 8                   | -V (--device_cta_count) cannot apply
          all_reduce --memory 1             | -M (--memory) cannot apply
          all_reduce -y 1 --device cpu      | -y (--stream_null) cannot apply
          all_reduce -r 1 -g 2              | -r (--root) cannot apply
          all_reduce -K 1                   | -K (--per_iter_skip) cannot apply
          all_reduce -N 0 --json            | -N (--run_cycles) 0 cannot apply
          all_gather -o max                 | -o (--op) cannot apply
          hypercube -m 2                    | -m (--agg_iters) cannot apply
          gather -G 1 --device cpu          | -G (--cudagraph) cannot apply: the test runs on the CPU
          gather -G 1 -z 2                  | -G (--cudagraph) cannot apply: -z
          gather -G 1 -y 1                  | -G (--cudagraph) cannot apply: the default stream
          gather -G -1                      | -G (--cudagraph) is -1
          all_reduce --device cuda --buffers array | --buffers array is host memory
          all_reduce --device cuda -g 33    | at most 32 ranks of a process run on GPUs
          hypercube -g 3                    | expected a power of two
          all_reduce -e 1M                  | -b (--minbytes) is 33554432
          all_reduce -e 1T                  | '1T' is not a size
          all_reduce -e 1e99                | '1e99' is too large
          all_reduce -b -8                  | '-8' is not a size
          all_reduce -i 0                   | -i (--stepbytes) is 0
          all_reduce -n 0                   | -n (--iters) is 0
          all_reduce -t 100 -g 100          | -g (--ngpus) is 100
          all_reduce -d fp32                | 'fp32' is unknown; expected one of int8
          all_reduce -J out.txt             | ends in .json
          all_reduce -e 8G --buffers array  | an array holds at most
          """,
      quoteCharacter = '"')
  void rejectsInvalidFlagsByName(String arguments, String message) {
    assertThatThrownBy(
            () -> {
              PerfOptions options = InProcessRun.parse(arguments);
              OptionValidator.checkRanks(options, options.ranksPerProcess());
              InProcessRun.choosePlacement(options);
            })
        .hasMessageContaining(message);
  }

  @Test
  void tooManyRanksForTheGpuRunOnTheCpu() {
    DevicePlacement placement =
        InProcessRun.choosePlacement(InProcessRun.parse("all_reduce -t 3 -g 11"));
    assertThat(placement.onGpu()).isFalse();
    assertThat(placement.reason()).isEqualTo("at most 32 ranks of a process run on GPUs");
  }
}
