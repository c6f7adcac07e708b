package io.jccl.host.fusion;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.jccl.Buffer;
import io.jccl.Collectives;
import io.jccl.Communicator;
import io.jccl.DataType;
import io.jccl.MismatchException;
import io.jccl.ReduceOp;
import io.jccl.call.CallKind;
import io.jccl.communicator.CommunicatorImpl;
import io.jccl.os.RawMemory;
import io.jccl.testing.CollectiveCase;
import io.jccl.testing.LoopbackMachines;
import io.jccl.testing.ThreadRanks;
import java.io.IOException;
import java.lang.foreign.MemorySegment;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.function.Consumer;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Checks that a group gives the results of its calls made one by one, in fewer collectives. */
class FusionTest {
  private static final int MEMORY_ELEMENTS = 1 << 15;

  /** How a rank makes a list of calls. */
  private enum Grouping {
    ONE_GROUP,
    /** Each rank cuts the list at places of its own. */
    OWN_GROUPS
  }

  @ParameterizedTest
  @ValueSource(ints = {2, 3, 6})
  void aGroupHasTheBitsOfSingleCallsOnOneMachine(int size) {
    ThreadRanks.run(size, comm -> checkRandomPrograms(comm, DataType.FLOAT32));
  }

  @ParameterizedTest
  @ValueSource(strings = {"ab", "abcde", "abacb"})
  void aGroupHasTheResultsOfSingleCallsBetweenMachines(String layout) {
    LoopbackMachines.run(layout, comm -> checkRandomPrograms(comm, DataType.INT32));
  }

  @Test
  void deterministicModeKeepsItsBits() {
    LoopbackMachines.run(
        "abc", "JCCL_DETERMINISTIC=1", comm -> checkRandomPrograms(comm, DataType.FLOAT32));
  }

  @Test
  void compressionRoundsTheSameCallsAsWithoutFusion() {
    LoopbackMachines.run(
        "ab",
        "JCCL_COMPRESSION=bf16",
        comm -> {
          int[] counts = {600, 600, 600, 1, 1024, 1024, 1024, 1023, 1023, 1023};
          List<float[]> sums = IntStream.of(counts).mapToObj(float[]::new).toList();
          sums.forEach(values -> values[0] = 1001);
          comm.group(
              calls ->
                  sums.stream()
                      .map(Buffer::of)
                      .forEach(buffer -> calls.allReduce(buffer, buffer, ReduceOp.SUM)));
          sums.forEach(
              values -> assertThat(values[0]).isEqualTo(values.length < 1024 ? 2002 : 2000));
        });
  }

  /** Every rank must learn of one rank's different offer, whatever path the messages take. */
  @ParameterizedTest
  @ValueSource(strings = {"Ring", "Tree", "Doubling", "Halving,PAT", "Star,Pairwise"})
  void oneRankThatMakesSingleCallsKeepsAllFromFusing(String algorithms) {
    LoopbackMachines.run(
        "abcdeb",
        "NCCL_ALGO=" + algorithms,
        comm -> {
          for (CallKind kind : CollectiveCase.KINDS) {
            for (int single = 0; single < comm.size(); single++) {
              RandomCalls expected = new RandomCalls(comm, DataType.INT32, single);
              RandomCalls actual = new RandomCalls(comm, DataType.INT32, single);
              expected.addRun(kind, 3, false);
              actual.addRun(kind, 3, false);
              expected.make(comm);
              if (comm.rank() == single) {
                actual.make(comm);
              } else {
                comm.group(actual::make);
              }
              assertThat(actual.bytes()).isEqualTo(expected.bytes());
            }
          }
        });
  }

  private static void checkRandomPrograms(Communicator comm, DataType type) {
    for (Grouping grouping : Grouping.values()) {
      for (int seed = 0; seed < 3; seed++) {
        RandomCalls expected = RandomCalls.ofEachKind(comm, type, seed);
        RandomCalls actual = RandomCalls.ofEachKind(comm, type, seed);
        expected.make(comm);
        Random cuts = new Random(31L * seed + comm.rank());
        for (int from = 0, to; from < actual.calls.size(); from = to) {
          int length = grouping == Grouping.ONE_GROUP ? actual.calls.size() : 1 + cuts.nextInt(20);
          to = Math.min(from + length, actual.calls.size());
          List<Consumer<Collectives>> part = actual.calls.subList(from, to);
          comm.group(calls -> part.forEach(call -> call.accept(calls)));
        }
        assertThat(actual.bytes())
            .as("%s with seed %d", grouping, seed)
            .isEqualTo(expected.bytes());
      }
    }
  }

  @Test
  void manySmallCallsTakeAFewRoundsOnOneMachine() {
    ThreadRanks.run(
        2,
        comm -> {
          comm.submit(calls -> addSums(calls, IntStream.range(0, 150).map(i -> 200 + i))).await();
          // The first word of the workspace is the number of the last even round.
          long workspace = ((CommunicatorImpl) comm).peers().sharedState().workspace();
          assertThat(RawMemory.get(workspace)).isBetween(2L, 4L);
        });
  }

  @Test
  void manySmallCallsTakeTwoCollectivesBetweenMachines(@TempDir Path folder) throws IOException {
    Path log = folder.resolve("log");
    LoopbackMachines.run(
        "aab",
        "NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=TUNING NCCL_DEBUG_FILE=" + log,
        comm -> comm.group(calls -> addSums(calls, IntStream.range(0, 150).map(_ -> 256))));
    assertThat(Files.readAllLines(log)).filteredOn(line -> line.contains("Algo")).hasSize(3 * 2);
  }

  @ParameterizedTest
  @ValueSource(strings = {"aa", "ab"})
  void callsWhoseCountsDifferOnlyInOrderAreAMismatch(String layout) {
    LoopbackMachines.run(
        layout,
        comm -> {
          IntStream counts = IntStream.of(5, 5, 10 + comm.rank(), 11 - comm.rank(), 5);
          assertThatThrownBy(() -> comm.group(calls -> addSums(calls, counts)))
              .isInstanceOf(MismatchException.class)
              .hasMessageContainingAll("#3 of rank 0 is allReduce(10 x", "allReduce(11 x");
        });
  }

  private static void addSums(Collectives calls, IntStream counts) {
    counts
        .mapToObj(count -> Buffer.of(new float[count]))
        .forEach(buffer -> calls.allReduce(buffer, buffer, ReduceOp.SUM));
  }

  /** Runs of similar calls on slices of one array. Equal seeds give equal calls and inputs. */
  private static final class RandomCalls {
    final List<Consumer<Collectives>> calls = new ArrayList<>();
    private final int size;
    private final Random sharedRandom;
    private final Random rankRandom;
    private final Buffer memory;
    private long used;

    RandomCalls(Communicator comm, DataType type, int seed) {
      size = comm.size();
      sharedRandom = new Random(seed);
      rankRandom = new Random(1000L * seed + comm.rank());
      float[] values = new float[MEMORY_ELEMENTS];
      for (int i = 0; i < values.length; i++) {
        values[i] = (float) rankRandom.nextGaussian();
      }
      memory = Buffer.of(MemorySegment.ofArray(values), type);
    }

    static RandomCalls ofEachKind(Communicator comm, DataType type, int seed) {
      RandomCalls program = new RandomCalls(comm, type, seed);
      CollectiveCase.KINDS.forEach(kind -> program.addRun(kind, 9, seed > 0));
      return program;
    }

    /** If {@code hasDependencies}, some calls read on some ranks what earlier ones have written. */
    void addRun(CallKind kind, int length, boolean hasDependencies) {
      int root = sharedRandom.nextInt(size);
      long runStart = used;
      for (int i = 0; i < length; i++) {
        int count = 1 + sharedRandom.nextInt(30);
        long sendCount = (long) count * (kind.scatters() ? size : 1);
        boolean readsEarlier = hasDependencies && rankRandom.nextInt(4 * size) == 0;
        Buffer send =
            readsEarlier && used - runStart > sendCount
                ? memory.slice(rankRandom.nextLong(runStart, used - sendCount), sendCount)
                : next(sendCount);
        boolean inPlace = !kind.hasParts() && rankRandom.nextBoolean();
        Buffer recv = inPlace ? send : next((long) count * (kind.gathers() ? size : 1));
        ReduceOp op =
            kind != CallKind.REDUCE
                ? ReduceOp.SUM
                : ReduceOp.preMulSum(hasDependencies && rankRandom.nextInt(4 * size) == 0 ? 3 : 2);
        calls.add(target -> CollectiveCase.call(target, kind, send, recv, op, root));
      }
    }

    private Buffer next(long count) {
      used += count;
      return memory.slice(used - count, count);
    }

    void make(Collectives target) {
      calls.forEach(call -> call.accept(target));
    }

    byte[] bytes() {
      return memory.slice(0, used).segment().toArray(JAVA_BYTE);
    }
  }
}
