package io.jccl.cli.flight;

import static org.assertj.core.api.Assertions.assertThat;

import io.jccl.Buffer;
import io.jccl.Communicator;
import io.jccl.Config;
import io.jccl.JcclException;
import io.jccl.ReduceOp;
import io.jccl.cli.explain.Finding;
import io.jccl.cli.explain.InputFiles;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Consumer;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Makes real ranks fail, and explains the records that they leave. */
class FailureCausesTest {
  @TempDir Path folder;

  @Test
  void mismatchNamesWhoMadeWhichCall() throws Exception {
    runFailingRanks(
        4,
        "60",
        comm -> {
          for (int i = 0; i < 300; i++) {
            comm.barrier();
          }
          comm.allReduce(ints(8), ints(8), comm.rank() == 1 ? ReduceOp.MAX : ReduceOp.SUM);
        });
    assertCause(
        "call-mismatch",
        "collective #301 differs: rank 1 made allReduce(8 x INT32, MAX);"
            + " ranks 0, 2, 3 made allReduce(8 x INT32, SUM).");

    delete("rank-1.txt");
    assertCause("call-mismatch", "#301 of rank 1 is allReduce(8 x INT32, MAX)");
    assertThat(findings().get(1).text()).contains("no record of rank 1.");
  }

  @Test
  void transferWhoseEndsDiffer() throws Exception {
    runFailingRanks(
        2,
        "60",
        comm -> {
          if (comm.rank() == 0) {
            comm.send(ints(4), 1);
            comm.barrier();
          } else {
            comm.recv(ints(5), 0);
          }
        });
    assertCause(
        "call-mismatch", "recv #1 from rank 0 (5 x INT32)", "send #1 to rank 1 (4 x INT32)");
  }

  @Test
  void cycleExcludesRanksThatOnlyWaitForIt() throws Exception {
    runFailingRanks(
        3,
        "0.3",
        comm -> {
          if (comm.rank() == 2) {
            comm.barrier();
          } else {
            comm.recv(ints(1), comm.rank() + 1);
          }
        });
    assertCause("deadlock", "rank 1 waited for rank 2 in recv #1", "in collective #1, barrier()");

    delete("rank-\\d.*");
    runFailingRanks(3, "0.3", comm -> comm.recv(ints(1), comm.rank() == 1 ? 2 : 1));
    assertCause("deadlock", "other: rank 1 waited for rank 2", "; rank 2 waited for rank 1");
  }

  @Test
  void lateRankIsIdentifiedFromALocalPeersRecord() throws Exception {
    runFailingRanks(
        3,
        "0.3",
        comm -> {
          if (comm.rank() != 1) {
            comm.broadcast(ints(2), ints(2), 0);
          }
        });
    assertCause(
        "rank-late",
        "rank 1 did not arrive",
        "had made no call",
        "never arrived for collective #1, broadcast(2 x INT32, root 0) of ranks 0, 2.");

    delete("rank-1.seen.txt");
    assertCause(
        "rank-late", "Rank 1 (pid ", "left no record", "ranks 0, 2 waited in collective #1");
  }

  @Test
  void receivesSubmittedAheadAreNotADeadlock() throws Exception {
    runFailingRanks(
        3,
        "0.3",
        comm -> {
          if (comm.rank() < 2) {
            comm.submit(calls -> calls.recv(ints(1), 1 - comm.rank()));
            comm.barrier();
          }
        });
    assertCause("rank-late", "rank 2 did not arrive");
  }

  @Test
  void abortAfterAnotherFailureIsOnlyAWarning() throws Exception {
    try (Communicator other = Communicator.initAll(1, config("60")).getFirst()) {
      runFailingRanks(
          2,
          "60",
          comm -> {
            if (comm.rank() == 1) {
              var _ = comm.submit(calls -> calls.recv(Buffer.of(new int[1]), 0));
              comm.abort();
            }
            comm.barrier();
          });
      Thread.sleep(2); // Records have millisecond timestamps.
      var _ = other.submit(calls -> calls.recv(Buffer.of(new int[1]), 0));
      other.abort(); // An abort leaves a record only if it ends a call.
    }
    assertCause("rank-failed", "rank 1 failed (JcclException: the communicator was aborted).");
    assertThat(findings().get(1).severity()).isEqualTo(Finding.Severity.WARNING);
    assertThat(findings().get(1).text()).contains("rank 0 failed", ", after jccl-");
  }

  private void assertCause(String id, String... phrases) {
    Finding first = findings().getFirst();
    assertThat(first.id()).as("%s", findings()).isEqualTo(id);
    assertThat(first.text()).contains(phrases);
  }

  private List<Finding> findings() {
    return InputFiles.explain(List.of(folder), List.of(new FlightReader())).findings();
  }

  private void delete(String names) throws Exception {
    try (Stream<Path> files = Files.walk(folder)) {
      for (Path file : files.filter(f -> f.getFileName().toString().matches(names)).toList()) {
        Files.delete(file);
      }
    }
  }

  /**
   * Runs the body on every rank, and closes the communicators only after all threads have ended.
   */
  private void runFailingRanks(int size, String timeout, Consumer<Communicator> body)
      throws Exception {
    List<Communicator> ranks = Communicator.initAll(size, config(timeout));
    List<Thread> threads = new ArrayList<>();
    for (Communicator comm : ranks) {
      threads.add(
          Thread.ofPlatform()
              .start(
                  () -> {
                    try {
                      body.accept(comm);
                    } catch (JcclException intended) {
                      // The flight records describe the failure.
                    }
                  }));
    }
    for (Thread thread : threads) {
      thread.join();
    }
    ranks.forEach(Communicator::close);
  }

  private Config config(String timeout) {
    return Config.builder()
        .set("JCCL_TIMEOUT", timeout)
        .set("JCCL_FLIGHT_DIR", "" + folder)
        .build();
  }

  private static Buffer ints(int count) {
    return Buffer.of(new int[count]);
  }
}
