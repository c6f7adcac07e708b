package io.jccl.trace;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.tuple;

import com.sun.management.ThreadMXBean;
import io.jccl.Buffer;
import io.jccl.Collectives;
import io.jccl.Communicator;
import io.jccl.JcclException;
import io.jccl.ReduceOp;
import io.jccl.Work;
import io.jccl.testing.LoopbackMachines;
import io.jccl.testing.ProcessRanks;
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import jdk.jfr.Recording;
import jdk.jfr.consumer.RecordingFile;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/**
 * Tests what NVTX tools and JFR see of calls. The tests of the command line cover the trace files.
 */
class TracerTest {
  @TempDir Path folder;

  @Test
  void anNvtxToolSeesEachCallEndEvenIfItFails() throws Exception {
    Path source = Path.of(TracerTest.class.getResource("nvtx_tool.c").toURI());
    String tool = folder.resolve("tool.so").toString();
    Process gcc =
        new ProcessBuilder(
                "gcc", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", "-o", tool, "" + source)
            .inheritIO()
            .start();
    assertThat(gcc.waitFor()).isZero();
    String printed =
        ProcessRanks.runSingleProcess(
            Map.of("NVTX_INJECTION64_PATH", tool), TracerTest.class, "callUnderNvtx");
    assertThat(printed.lines().filter(line -> line.matches("(start|end) .*")))
        .containsExactly(
            "start jccl 101 allReduce 40",
            "end jccl 101",
            "start jccl 102 barrier 0",
            "end jccl 102",
            "start jccl 103 recv 40",
            "end jccl 103");
  }

  /** Makes calls on two communicators, of which only the second has NVTX ranges turned on. */
  static void callUnderNvtx() {
    for (String setting : List.of("JCCL_NVTX=0", "JCCL_NVTX=1")) {
      try (Communicator comm = LoopbackMachines.open("a", setting).getFirst()) {
        makeThreeCalls(comm);
      }
    }
  }

  private static void makeThreeCalls(Communicator comm) {
    Buffer data = Buffer.of(new float[10]);
    comm.allReduce(data, data, ReduceOp.SUM);
    comm.submit(Collectives::barrier).await();
    Work unmatched = comm.submit(calls -> calls.recv(data, 0));
    comm.abort();
    assertThatThrownBy(unmatched::await).isInstanceOf(JcclException.class);
  }

  @Test
  void aToolOrFolderThatDoesNotWorkCostsOnlyAWarning() throws Exception {
    Map<String, String> environment =
        Map.of("NVTX_INJECTION64_PATH", "libm.so.6", "JCCL_TRACE_DIR", "/dev/null/traces");
    assertThat(ProcessRanks.runSingleProcess(environment, TracerTest.class, "callUnderNvtx"))
        .contains("JCCL_NVTX has no effect: libm.so.6 has no InitializeInjectionNvtx2")
        .contains("/dev/null/traces");
  }

  @Test
  void aRecordingThatBeginsLaterHasTheCalls() throws Exception {
    ProcessRanks.runSingleProcess(
        Map.of("RECORDING", folder + "/calls.jfr"), TracerTest.class, "record");
    assertThat(RecordingFile.readAllEvents(folder.resolve("calls.jfr")))
        .filteredOn(event -> event.getEventType().getName().equals("io.jccl.Call"))
        .map(
            event ->
                tuple(
                    event.getString("method"),
                    event.getLong("number"),
                    event.getLong("bytes"),
                    event.getInt("peer"),
                    event.getString("way"),
                    event.getBoolean("failed")))
        .containsExactlyInAnyOrder(
            tuple("allReduce", 2L, 40L, -1, "BLOCKING", false),
            tuple("barrier", 3L, 0L, -1, "SUBMITTED", false),
            tuple("recv", 1L, 40L, 0, "SUBMITTED", true));
  }

  static void record(Communicator comm) throws Exception {
    comm.barrier();
    try (Recording recording = new Recording()) {
      recording.enable("io.jccl.Call").withThreshold(Duration.ZERO);
      recording.start();
      makeThreeCalls(comm);
      recording.dump(Path.of(System.getenv("RECORDING")));
    }
  }

  @Test
  void jfrIsNeitherLoadedNorNeeded() throws Exception {
    Map<String, String> logged = Map.of("JDK_JAVA_OPTIONS", "-Xlog:class+load");
    assertThat(ProcessRanks.runSingleProcess(logged, Unrecorded.class, "call"))
        .contains("io.jccl.trace.Tracer ")
        .doesNotContain("jdk.jfr.internal", "CallEvent");
    Map<String, String> limited =
        Map.of("JDK_JAVA_OPTIONS", "--limit-modules java.base", "JCCL_TRACE_DIR", "" + folder);
    ProcessRanks.runSingleProcess(limited, Unrecorded.class, "call");
  }

  /** Unlike the enclosing class, this one loads without JFR. */
  static final class Unrecorded {
    static void call(Communicator comm) {
      comm.barrier();
      comm.submit(Collectives::barrier).await();
    }
  }

  @Test
  void tracingToAFileAllocatesNothingAndTheFileDoesNotGrow() throws Exception {
    ThreadMXBean threads = (ThreadMXBean) ManagementFactory.getThreadMXBean();
    long allocated = 1;
    try (Communicator comm = LoopbackMachines.open("a", "JCCL_TRACE_DIR=" + folder).getFirst()) {
      for (int attempt = 0; attempt < 20 && allocated > 0; attempt++) {
        long before = threads.getCurrentThreadAllocatedBytes();
        for (int i = 0; i <= TraceFormat.MAX_RECORDS; i++) {
          comm.barrier();
        }
        allocated = threads.getCurrentThreadAllocatedBytes() - before;
      }
    }
    assertThat(allocated).isZero();
    assertThat(folder.toFile().listFiles())
        .singleElement()
        .satisfies(file -> assertThat(file).hasSize(TraceFormat.FILE_BYTES));
    assertThat(Files.readString(Path.of("/proc/self/maps"))).doesNotContain(folder.toString());
  }
}
