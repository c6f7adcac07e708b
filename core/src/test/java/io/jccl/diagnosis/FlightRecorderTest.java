package io.jccl.diagnosis;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.jccl.Buffer;
import io.jccl.Communicator;
import io.jccl.Config;
import io.jccl.DataType;
import io.jccl.JcclException;
import io.jccl.ReduceOp;
import io.jccl.Work;
import io.jccl.call.CallKind;
import io.jccl.call.ReduceOpKind;
import io.jccl.settings.Settings;
import io.jccl.settings.Version;
import io.jccl.wait.Polling;
import java.io.ByteArrayOutputStream;
import java.io.File;
import java.io.IOException;
import java.io.PrintStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class FlightRecorderTest {
  @TempDir Path folder;

  @Test
  void recordIsThereWhenTheCallThrowsEvenOnAnInterruptedThread() throws IOException {
    try (Communicator comm = singleRank(folder)) {
      Buffer data = Buffer.of(new int[3]);
      comm.reduce(data, data, ReduceOp.MAX, 0);
      comm.allToAll(List.of(data), List.of(Buffer.of(new int[3])));
      comm.submit(calls -> calls.recv(data, 0));
      Thread.currentThread().interrupt();
      String output =
          standardError(() -> assertThatThrownBy(comm::barrier).isInstanceOf(JcclException.class));
      assertThat(Thread.interrupted()).isTrue();

      Path records = folder.toFile().listFiles()[0].toPath();
      assertThat(output).contains("jccl explain " + records);
      assertThat(Files.readString(records.resolve("rank-0.txt")))
          .matches(
              """
              jccl flight record 1
              communicator %s
              rank 0 of 1
              host \\S+
              pid %d
              started 20\\S+Z
              written 20\\S+Z
              version %s
              error JcclException
              text .*interrupted.*
              calls 3
              call recv 1 peer=0 count=3 type=INT32 open
              call allToAll 2 type=INT32 done
              call reduce 1 count=3 type=INT32 op=MAX root=0 done
              end
              """
                  .formatted(records.getFileName(), ProcessHandle.current().pid(), Version.TEXT));
    }
  }

  /** A name may be added, but changing one changes the format of flight records. */
  @Test
  void namesInFormatVersionOneAreUnchanged() {
    assertThat(Arrays.toString(CallKind.values()) + Arrays.toString(ReduceOpKind.values()))
        .isEqualTo(
            "[allReduce, reduce, reduceScatter, broadcast, allGather, allToAll, allToAll, gather,"
                + " scatter, barrier, send, recv][SUM, PROD, MAX, MIN, AVG, PRE_MUL_SUM]");
    assertThat(DataType.FLOAT8_E4M3).hasToString("FLOAT8_E4M3");
  }

  @Test
  void folderThatCannotBeWrittenCostsOneWarning() throws IOException {
    Path blocked = Files.createFile(folder.resolve("file")).resolve("records");
    Runnable failure =
        () -> {
          try (Communicator comm = singleRank(blocked)) {
            fail(comm);
          }
        };
    assertThat(standardError(failure))
        .contains(blocked.toString(), "JCCL_FLIGHT_DIR")
        .hasLineCount(1);
    assertThat(standardError(failure)).isEmpty();
  }

  @Test
  void defaultFolderKeepsTheNewestAndWhatIsNotOurs() throws IOException {
    Path root = folder.resolve(".local/state/jccl/flight");
    for (int day = 1; day <= 60; day++) {
      Path old = Files.createDirectories(root.resolve("jccl-" + day));
      Files.createFile(old.resolve(day == 1 ? "notes.txt" : "rank-0.seen.txt"));
      old.toFile().setLastModified(day * 86_400_000L);
    }
    Path saved =
        Files.createFile(Files.createDirectory(folder.resolve("saved")).resolve("rank-0.txt"));
    Files.createSymbolicLink(root.resolve("jccl-a"), saved.getParent()).toFile().setLastModified(1);
    Files.createFile(root.resolve("jccl-b")).toFile().setLastModified(1);
    FlightRecordDirectory records = atHome(folder);
    records.store(Map.of("rank-0.txt", "text"), 0);
    assertThat(records.needsCleanup()).isTrue();
    records.deleteOldRecords();
    assertThat(root.toFile().list())
        .hasSize(53)
        .contains("jccl-abc", "jccl-12", "jccl-1", "jccl-a", "jccl-b")
        .doesNotContain("jccl-11");
    assertThat(saved).exists();
  }

  @Test
  void abortThatEndsACallIsRecordedWithoutAWarning() {
    try (Communicator comm = singleRank(folder)) {
      Work pending = comm.submit(calls -> calls.recv(Buffer.of(new int[1]), 0));
      assertThat(standardError(comm::abort)).isEmpty();
      assertThatThrownBy(pending::await).hasMessageContaining("aborted");
    }
    assertThat(new File(folder.toFile().listFiles()[0], "rank-0.txt")).content().contains("open");
  }

  @Test
  void burstOfFailuresKeepsItsFirstAndLastAndWhatIsNotARecord() throws IOException {
    Path notes = Files.createDirectory(folder.resolve("jccl-1")).resolve("rank-0.txt");
    Files.writeString(notes, "my notes");
    long start = System.currentTimeMillis() - 60_000;
    notes.getParent().toFile().setLastModified(start + 200);
    for (int i = 0; i < 400; i++) {
      Path records = Files.createDirectory(folder.resolve("jccl-a" + i));
      Files.writeString(records.resolve("rank-0.txt"), "jccl flight record 1\n");
      records.toFile().setLastModified(start + i);
    }
    Path old = Files.createDirectory(folder.resolve("jccl-2"));
    old.toFile().setLastModified(1);
    try (Communicator comm = singleRank(folder)) {
      assertThat(standardError(() -> fail(comm))).hasLineCount(1);
    }
    Polling.until(() -> folder.toFile().list().length <= 152, 60_000_000_000L);
    assertThat(folder.toFile().list())
        .hasSize(152)
        .contains("jccl-a0", "jccl-a99", "jccl-a351", "jccl-a399", "jccl-2");
    assertThat(notes).hasContent("my notes");
  }

  private static void fail(Communicator comm) {
    comm.submit(calls -> calls.recv(Buffer.of(new int[1]), 0));
    Thread.currentThread().interrupt();
    assertThatThrownBy(comm::barrier).isInstanceOf(JcclException.class);
    assertThat(Thread.interrupted()).isTrue();
  }

  @Test
  void recordOfAnEarlierRunIsReplacedButAnotherRanksIsNot() {
    File file = folder.resolve(".local/state/jccl/flight/jccl-abc/rank-0.txt").toFile();
    atHome(folder).store(Map.of("rank-0.txt", "first"), 0);
    atHome(folder).store(Map.of("rank-0.txt", "second"), 0);
    assertThat(file).hasContent("first");
    atHome(folder).store(Map.of("rank-0.txt", "next run"), file.lastModified() + 1);
    assertThat(file).hasContent("next run");
  }

  @Test
  void missingHomeIsNotCreated() {
    Path home = folder.resolve("nonexistent");
    assertThat(standardError(() -> atHome(home).store(Map.of("rank-0.txt", ""), 0)))
        .contains("cannot write");
    assertThat(home).doesNotExist();
  }

  private static FlightRecordDirectory atHome(Path home) {
    return new FlightRecordDirectory(
        Settings.unchecked(Map.of("HOME", "" + home), Map.of()), "jccl-abc", false);
  }

  private static Communicator singleRank(Path records) {
    return Communicator.initAll(1, Config.builder().set("JCCL_FLIGHT_DIR", "" + records).build())
        .getFirst();
  }

  private static String standardError(Runnable work) {
    PrintStream real = System.err;
    ByteArrayOutputStream output = new ByteArrayOutputStream();
    System.setErr(new PrintStream(output, true, UTF_8));
    try {
      work.run();
    } finally {
      System.setErr(real);
    }
    return output.toString(UTF_8);
  }
}
