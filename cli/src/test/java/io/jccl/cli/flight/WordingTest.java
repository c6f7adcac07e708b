package io.jccl.cli.flight;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowableOfType;

import io.jccl.Buffer;
import io.jccl.Communicator;
import io.jccl.Config;
import io.jccl.JcclException;
import io.jccl.UniqueId;
import java.nio.file.Path;
import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.TreeMap;
import org.junit.jupiter.api.Test;

/**
 * Checks that the library's real exceptions have the phrases that {@link RecordedFailure} looks
 * for.
 */
class WordingTest {
  private static final Config SHORT_TIMEOUT =
      Config.builder().timeout(Duration.ofMillis(300)).build();

  /** Joins two communicators as rank 1, and waits to be stopped and killed. */
  static final class Victim {
    public static void main(String[] ids) throws Exception {
      try (Communicator first = Communicator.initRank(2, UniqueId.parse(ids[0]), 1);
          Communicator second = Communicator.initRank(2, UniqueId.parse(ids[1]), 1)) {
        System.out.println("joined");
        System.in.read();
      }
    }
  }

  @Test
  void lateRank() {
    List<Communicator> ranks = Communicator.initAll(2, SHORT_TIMEOUT);
    RecordedFailure failure = failure(ranks.getFirst()::barrier);
    ranks.forEach(Communicator::close);
    assertThat(List.of(failure.isTimeout(), failure.foundLate(1), failure.foundIdle(1)))
        .as("%s", failure)
        .containsOnly(true);
    assertThat(failure.foundSilent(1)).isFalse();
  }

  @Test
  void deadlock() throws Exception {
    List<Communicator> ranks = Communicator.initAll(2);
    Thread other = Thread.ofPlatform().start(() -> failure(ranks.get(1)::barrier));
    RecordedFailure failure = failure(() -> ranks.getFirst().recv(Buffer.of(new int[1]), 1));
    other.join();
    ranks.forEach(Communicator::close);
    assertThat(failure.isDeadlock()).as("%s", failure).isTrue();
  }

  @Test
  void stoppedRankAndDeadRank() throws Exception {
    UniqueId one = UniqueId.create();
    UniqueId two = UniqueId.create();
    String java = Path.of(System.getProperty("java.home"), "bin", "java").toString();
    Process victim =
        new ProcessBuilder(
                java,
                "-XX:TieredStopAtLevel=1",
                "-cp",
                System.getProperty("java.class.path"),
                Victim.class.getName(),
                "" + one,
                "" + two)
            .start();
    try (Communicator defaultTimeout = Communicator.initRank(2, one, 0);
        Communicator shortTimeout =
            Communicator.initRank(
                2, two, 0, Config.builder().timeout(Duration.ofSeconds(2)).build())) {
      assertThat(victim.inputReader().readLine()).isEqualTo("joined");
      assertThat(new ProcessBuilder("sh", "-c", "kill -STOP " + victim.pid()).start().waitFor())
          .isZero();
      RecordedFailure stopped = failure(shortTimeout::barrier);
      assertThat(stopped.foundSilent(1)).as("%s", stopped).isTrue();
      assertThat(stopped.reportsDeath()).isFalse();

      victim.destroyForcibly().waitFor();
      RecordedFailure died = failure(defaultTimeout::barrier);
      assertThat(died.isPeerFailure() && died.reportsDeath()).as("%s", died).isTrue();
    } finally {
      victim.destroyForcibly();
    }
  }

  private static RecordedFailure failure(Runnable call) {
    JcclException thrown = catchThrowableOfType(JcclException.class, call::run);
    return new RecordedFailure(
        0, Instant.EPOCH, thrown.getClass().getSimpleName(), new TreeMap<>(), thrown.getMessage());
  }
}
