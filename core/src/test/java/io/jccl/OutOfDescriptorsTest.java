package io.jccl;

import static java.util.Objects.requireNonNull;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowable;

import io.jccl.communicator.CommunicatorImpl;
import io.jccl.peers.LocalPeers.PeerState;
import io.jccl.testing.LibraryClasses;
import io.jccl.testing.ProcessRanks;
import io.jccl.wait.Polling;
import java.io.FileInputStream;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Consumer;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;

/** Tests ranks on one machine when a rank's own program has used up its file descriptors. */
@EnabledOnOs(OS.LINUX)
@Timeout(120)
class OutOfDescriptorsTest {
  private static final List<String> DESCRIPTOR_LIMIT =
      List.of("sh", "-c", "ulimit -n 256 && exec \"$@\"", "sh");

  /** Operations that need a new descriptor on both ranks. */
  private static final List<Consumer<Communicator>> OPERATIONS =
      List.of(
          comm -> requireNonNull(comm.split(0, 0)).close(),
          comm -> {
            Buffer data = Buffer.of(new int[1]);
            comm.group(
                calls -> {
                  calls.send(data, 1 - comm.rank());
                  calls.recv(Buffer.of(new int[1]), 1 - comm.rank());
                });
            comm.barrier();
          });

  @Test
  void bothRanksReportTheShortageAndRecoverWhenItEnds() throws Exception {
    try (ProcessRanks job =
        ProcessRanks.start(
            2, OutOfDescriptorsTest.class, "runOutDuringEachOperation", _ -> DESCRIPTOR_LIMIT)) {
      job.awaitSuccess(0);
      job.awaitSuccess(1);
    }
  }

  static void runOutDuringEachOperation() throws Exception {
    try (Communicator control = Communicator.fromEnvironment()) {
      loadClasses();
      for (Consumer<Communicator> operation : OPERATIONS) {
        for (int victim = 0; victim < 2; victim++) {
          try (Communicator comm = requireNonNull(control.split(0, 0))) {
            failAndRecover(control, comm, victim, operation);
          }
        }
      }
      try (Communicator comm = requireNonNull(control.split(0, 0))) {
        // The kernel drops the descriptor on its way to rank 1.
        Buffer data =
            comm.rank() == 0 ? comm.allocate(DataType.INT8, 9000) : Buffer.of(new byte[9000]);
        failAndRecover(control, comm, 1, c -> c.broadcast(data, data, 0));
        if (comm.rank() == 1) {
          // This rank must still notice its peer's close after the failure.
          Polling.until(() -> ((CommunicatorImpl) comm).peers().peerState(0) == PeerState.CLOSED);
        }
      }
    }
  }

  /** Loads the classes of AssertJ and of the library that are used without descriptors. */
  private static void loadClasses() throws Exception {
    assertThat(catchThrowable(List.of()::getFirst)).isNotNull();
    LibraryClasses.load();
  }

  private static void failAndRecover(
      Communicator control, Communicator comm, int victim, Consumer<Communicator> operation)
      throws IOException {
    control.barrier();
    List<FileInputStream> held = comm.rank() == victim ? useUpDescriptors() : List.of();
    control.barrier();
    Throwable thrown = catchThrowable(() -> operation.accept(comm));
    for (FileInputStream file : held) {
      file.close();
    }
    assertThat(thrown)
        .isInstanceOf(JcclException.class)
        .hasMessageContainingAll("Too many open files", "ulimit -n");
    try (Communicator shrunk = comm.shrink()) {
      assertThat(shrunk.size()).isEqualTo(2);
      operation.accept(shrunk);
    }
  }

  @Test
  void firstInitReportsTheShortageAndCanBeRetried() throws Exception {
    try (ProcessRanks job =
        ProcessRanks.start(
            1, OutOfDescriptorsTest.class, "initWithOneFreeDescriptor", _ -> DESCRIPTOR_LIMIT)) {
      job.awaitSuccess(0);
    }
  }

  static void initWithOneFreeDescriptor() throws Exception {
    loadClasses();
    List<FileInputStream> held = useUpDescriptors();
    held.removeLast().close();
    Throwable thrown = catchThrowable(() -> Communicator.initAll(1));
    for (FileInputStream file : held) {
      file.close();
    }
    assertThat(thrown).isInstanceOf(JcclException.class).hasMessageContaining("ulimit -n");
    Communicator.initAll(1).getFirst().close();
  }

  private static List<FileInputStream> useUpDescriptors() {
    List<FileInputStream> held = new ArrayList<>();
    try {
      while (true) {
        held.add(new FileInputStream("/dev/null"));
      }
    } catch (IOException noneLeft) {
      return held;
    }
  }
}
