package io.jccl.cli.trace;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.tuple;
import static org.assertj.core.api.Assertions.within;

import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import io.jccl.cli.trace.TraceSummary.RankSummary;
import io.jccl.cli.trace.TraceSummary.Straggler;
import io.jccl.trace.Span.IssueMode;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.SplittableRandom;
import java.util.function.ObjIntConsumer;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** Tests {@code jccl trace} on synthetic traces whose true times are known. */
class MergeTest {
  @TempDir Path folder;

  @ParameterizedTest
  @EnumSource
  void aRankThatComesLateIsNamed(IssueMode mode) throws IOException {
    TraceSummary summary = merge(3, (trace, rank) -> lateSteps(trace, mode, rank == 1));
    assertThat(summary.stragglers())
        .map(Straggler::rank, Straggler::lateMillis, Straggler::onStreams)
        .containsExactly(tuple(1, 10 * 60.0, mode == IssueMode.ENQUEUED));
  }

  private static void lateSteps(SyntheticTrace trace, IssueMode mode, boolean isLate) {
    trace.mode = mode;
    for (int step = 0; step < 10; step++) {
      double start = 100 * step + (isLate ? 90 : 30);
      trace.allReduce(start, mode == IssueMode.ENQUEUED ? start + 0.01 : 100 * step + 100);
    }
  }

  @Test
  void ranksThatAreLateInTurnHaveNoStraggler() throws IOException {
    TraceSummary summary =
        merge(
            3,
            (trace, rank) -> {
              for (int step = 0; step < 9; step++) {
                trace.allReduce(100 * step + (step % 3 == rank ? 90 : 30), 100 * step + 100);
              }
            });
    assertThat(summary.stragglers()).isEmpty();
    assertThat(ranks(summary)).map(RankSummary::timesLast).containsExactly(3, 3, 3);
  }

  @ParameterizedTest
  @EnumSource(names = {"BLOCKING", "SUBMITTED"})
  void aRankBehindASlowLinkIsNotBlamed(IssueMode mode) throws IOException {
    TraceSummary summary =
        merge(
            3,
            (trace, rank) -> {
              trace.mode = mode;
              for (int step = 0, previousEnd = 0; step < 10; step++) {
                int end = 100 * step + (rank == 2 ? 100 : 20);
                trace.allReduce(previousEnd + 1, end);
                previousEnd = end;
              }
            });
    assertThat(ranks(summary).get(2).timesLast()).isEqualTo(10);
    assertThat(summary.stragglers()).isEmpty();
  }

  @Test
  void aRankThatWaitedInAReceiveIsNotBlamed() throws IOException {
    TraceSummary summary =
        merge(
            2,
            (trace, rank) -> (rank == 0 ? trace : trace.recv(1, 99)).allReduce(1 + 99 * rank, 101));
    assertThat(summary.stragglers()).isEmpty();
    assertThat(ranks(summary).get(1).lateMillis()).isEqualTo(2);
  }

  @Test
  void broadcastsAreNotUsedToAlignClocks() throws IOException {
    TraceSummary summary =
        merge(
            2,
            (trace, rank) -> {
              trace.clock = "boot " + rank;
              trace.allReduce(0, 0.1);
              for (int step = 0; step < 10; step++) {
                double start = 100 * step + (rank == 1 ? 90 : 30);
                trace.broadcast(start, start + 0.1);
              }
            });
    assertThat(summary.clockErrorMillis()).isLessThan(0.2);
    assertThat(summary.stragglers())
        .map(Straggler::rank, Straggler::lateMillis)
        .containsExactly(tuple(1, 10 * 60.0));
  }

  /**
   * Rank 1's monotonic clock is an hour ahead and gains 10 ms during the run, and its wall clock is
   * wrong too.
   */
  @Test
  void clocksThatDifferAndDriftAreAligned() throws IOException {
    TraceSummary summary =
        merge(
            2,
            (trace, rank) -> {
              trace.clock = "boot " + rank;
              trace.wallClockNanos = rank * 7_000_000_000L;
              trace.toLocalNanos = nanos -> nanos + rank * (3_600_000_000_000L + nanos / 10_000);
              for (int step = 0; step < 2000; step++) {
                trace.allReduce(50 * step + 49.9, 50 * step + 50);
              }
            });
    assertThat(summary.stragglers()).isEmpty();
    assertThat(summary.clockErrorMillis()).isLessThan(0.2);
    List<JsonObject> slices = slices();
    for (int step = 0; step < 2000; step++) {
      assertThat(slices.get(2000 + step).get("ts").getAsDouble())
          .isCloseTo(slices.get(step).get("ts").getAsDouble(), within(100.0));
    }
  }

  @Test
  void aWrongWallClockCreatesNoStraggler() throws IOException {
    TraceSummary summary =
        merge(
            2,
            (trace, rank) -> {
              trace.clock = "boot " + rank;
              trace.wallClockNanos = rank * 80_000_000L;
              lateSteps(trace, IssueMode.ENQUEUED, false);
            });
    assertThat(summary.clockErrorMillis()).isNull();
    assertThat(summary.communicators().getFirst().collectives()).isZero();
    assertThat(summary.stragglers()).isEmpty();
  }

  @Test
  void reportsADeadRankAndAMissingFile() throws IOException {
    new SyntheticTrace(0, 3).allReduce(1, 2).allReduce(3, 9).save(folder);
    new SyntheticTrace(2, 3).allReduce(1, 2).diesInAllReduce(4).save(folder);
    TraceSummary summary = merge();
    assertThat(summary.communicators().getFirst().missing()).containsExactly(1);
    assertThat(ranks(summary).get(1).stoppedIn()).startsWith("collective #2, allReduce");
    assertThat(slices().getLast().get("name").getAsString()).isEqualTo("allReduce (unfinished)");
    assertThat(slices().getLast().get("dur").getAsDouble()).isEqualTo(5000);
  }

  @Test
  void aLongRunKeepsItsLastCalls() throws IOException {
    SyntheticTrace trace = new SyntheticTrace(0, 1);
    for (int call = 0; call < 70_000; call++) {
      trace.allReduce(call, call + 0.5);
    }
    TraceFile file = new TraceFile(trace.save(folder));
    file.load(Integer.MAX_VALUE);
    assertThat(file.totalCalls()).isEqualTo(70_000);
    assertThat(file.calls().size()).isEqualTo(65_536);
    assertThat(file.calls().getFirst().callRecord().number()).isEqualTo(70_000 - 65_535);
  }

  @Test
  void callsThatOverlapGetRowsOfTheirOwn() throws IOException {
    merge(1, (trace, _) -> trace.recv(1, 5).allReduce(2, 6).allReduce(5, 7));
    assertThat(slices()).map(slice -> slice.get("tid").getAsInt()).containsExactly(1, 2, 1);
  }

  @Test
  void ignoresAnEarlierJobAndSanitizesNames() throws IOException {
    new SyntheticTrace(0, 1).allReduce(1, 2).save(folder);
    SyntheticTrace later = new SyntheticTrace(0, 1);
    later.communicator = "later";
    later.host = "\033[2J\"";
    later.wallClockNanos = 1;
    later.save(folder);
    TraceSummary summary = merge();
    assertThat(summary.filesLeftOut()).isEqualTo(1);
    assertThat(ranks(summary)).map(RankSummary::host).containsExactly("?[2J\"");
    assertThat(slices()).isEmpty();
  }

  @Test
  void reportsBadFilesAndOverwritesOnlyTimelines() throws IOException {
    assertRefused("has no trace files");
    Path file = new SyntheticTrace(0, 1).allReduce(1, 2).save(folder);
    byte[] whole = Files.readAllBytes(file);
    Files.writeString(timeline(), "notes");
    assertRefused("is not a timeline");
    assertThat(timeline()).hasContent("notes");
    Files.delete(timeline());
    Path copy = Files.copy(file, folder.resolve("copy.trace"));
    assertRefused("are the same rank");
    Files.delete(copy);
    Files.write(file, Arrays.copyOf(whole, 5000));
    assertRefused(file + " is truncated");
    Files.write(file, Arrays.copyOf(whole, 20));
    assertRefused(file + " has a truncated or damaged header");
    Files.writeString(file, "jccl trace 2\n");
    assertRefused("has version 2");
    Files.writeString(file, "");
    assertRefused("is not a trace file");
  }

  @Test
  void aDamagedFileIsReadOrRejectedWithoutACrash() throws IOException {
    new SyntheticTrace(0, 2).allReduce(1, 2).allReduce(3, 4).save(folder);
    Path file = new SyntheticTrace(1, 2).allReduce(1, 2).allReduce(3, 4).save(folder);
    byte[] whole = Files.readAllBytes(file);
    SplittableRandom random = new SplittableRandom(1);
    int refused = 0;
    for (int trial = 0; trial < 60; trial++) {
      byte[] damaged = whole.clone();
      damaged[random.nextInt(128) + 4096 * (trial % 2)] = (byte) random.nextInt();
      Files.write(file, damaged);
      try {
        assertThat(merge().communicators()).isNotEmpty();
      } catch (IllegalArgumentException e) {
        assertThat(e).hasMessageContaining(file.toString());
        refused++;
      }
    }
    assertThat(refused).isBetween(1, 59);
  }

  private void assertRefused(String message) {
    assertThatIllegalArgumentException().isThrownBy(this::merge).withMessageContaining(message);
  }

  private TraceSummary merge(int size, ObjIntConsumer<SyntheticTrace> scenario) throws IOException {
    for (int rank = 0; rank < size; rank++) {
      SyntheticTrace trace = new SyntheticTrace(rank, size);
      scenario.accept(trace, rank);
      trace.save(folder);
    }
    return merge();
  }

  private TraceSummary merge() {
    return TraceSummary.merge(List.of(folder), timeline());
  }

  private Path timeline() {
    return folder.resolve("timeline.json");
  }

  private static List<RankSummary> ranks(TraceSummary summary) {
    return summary.communicators().getFirst().ranks();
  }

  private List<JsonObject> slices() throws IOException {
    JsonObject all = JsonParser.parseString(Files.readString(timeline())).getAsJsonObject();
    return all.getAsJsonArray("traceEvents").asList().stream()
        .map(JsonElement::getAsJsonObject)
        .filter(event -> event.get("ph").getAsString().equals("X"))
        .toList();
  }
}
