package io.jccl.cli;

import static org.assertj.core.api.Assertions.assertThat;

import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import io.jccl.Communicator;
import io.jccl.Config;
import io.jccl.JcclException;
import io.jccl.cli.Jccl.Result;
import io.jccl.cli.status.StatusQuery;
import io.jccl.diagnosis.StatusResponse;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/**
 * Tests {@code status} and {@code explain} on a real job, which is selected only by its launcher's
 * pid.
 */
class DiagnosisTest {
  /**
   * A job that hangs: rank 2 waits in one communicator, and the other ranks in another. Rank 0
   * counts as a separate machine.
   */
  static final class HangingJob {
    public static void main(String[] arguments) {
      String machine = System.getenv("JCCL_RANK").equals("0") ? "a" : "b";
      try (Communicator world =
              Communicator.fromEnvironment(Config.builder().set("NCCL_HOSTID", machine).build());
          Communicator copy = world.split(0, 0)) {
        (world.rank() == 2 ? copy : world).barrier();
      } catch (JcclException expected) {
        // The test finds the failure in the flight records.
      }
    }
  }

  @Test
  @Tag("slow")
  void statusShowsAHangAndExplainNamesTheKilledRank(@TempDir Path records) throws Exception {
    ProcessBuilder launcher = Jccl.line("run -n 3 java -XX:TieredStopAtLevel=1 -cp");
    launcher
        .command()
        .addAll(List.of(System.getProperty("java.class.path"), HangingJob.class.getName()));
    launcher.environment().put("JCCL_FLIGHT_DIR", records.toString());
    Process job = launcher.start();
    try {
      long rankTwoPid = awaitHang(job).ranks().get(2).pid();
      Result hung = Jccl.run("status " + job.pid());
      assertThat(hung.status()).isZero();
      assertThat(hung.out())
          .containsPattern(
              "  2 +\\S+ +" + rankTwoPid + " +waiting +[0-9.]+ s +ranks? .*#1, barrier")
          .containsOnlyOnce("Held up by rank 2 (waiting in jccl-");

      assertThat(new ProcessBuilder("sh", "-c", "kill -STOP " + rankTwoPid).start().waitFor())
          .isZero();
      JsonObject stopped = json("status --json " + job.pid());
      assertThat(stopped.getAsJsonArray("communicators"))
          .hasSize(2)
          .allSatisfy(each -> assertThat("" + each).containsOnlyOnce("\"state\":\"silent\""));
      assertThat("" + stopped.get("unanswered")).contains("\"pid\":" + rankTwoPid);

      ProcessHandle.of(rankTwoPid).orElseThrow().destroyForcibly();
      assertThat(Jccl.finish(job).err()).contains("jccl explain " + records);
      JsonObject explained = json("explain --json " + records);
      assertThat("" + explained.get("runs")).contains("\"ranks\":3,\"rows\":0,\"peakBusbw\":null");
      assertThat("" + explained.getAsJsonArray("findings").get(0))
          .contains("\"id\":\"rank-died\",\"severity\":\"error\"", "Rank 2 (pid " + rankTwoPid)
          .contains("never arrived for collective #", "barrier() of ranks 0, 1.");
    } finally {
      job.descendants().forEach(ProcessHandle::destroyForcibly);
      job.destroy();
    }
  }

  @Test
  void statusFailsForAProcessWithoutAJob() throws Exception {
    Process idle = new ProcessBuilder("cat").start();
    try {
      Result result = Jccl.run("status " + idle.pid());
      assertThat(result.status()).isOne();
      assertThat(result.err()).contains("no process of this user among [" + idle.pid() + "]");
    } finally {
      idle.destroy();
    }
  }

  /**
   * Waits until all three ranks are waiting, and returns the status of one of the two
   * communicators.
   */
  private static StatusResponse awaitHang(Process job) throws InterruptedException {
    while (true) {
      assertThat(job.isAlive()).isTrue();
      List<StatusResponse> all = StatusQuery.ask(List.of(job.pid())).communicators();
      if (all.size() == 2
          && all.stream()
                  .flatMap(response -> response.ranks().stream())
                  .filter(entry -> entry.state().equals("waiting"))
                  .count()
              == 3) {
        return all.getFirst();
      }
      Thread.sleep(200);
    }
  }

  private static JsonObject json(String arguments) throws Exception {
    return JsonParser.parseString(Jccl.run(arguments).out()).getAsJsonObject();
  }
}
