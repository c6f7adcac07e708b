package io.jccl;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowableOfType;

import io.jccl.testing.LoopbackMachines;
import io.jccl.testing.TestClock;
import io.jccl.testing.ThreadRanks;
import io.jccl.trace.Log;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.function.Consumer;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Tests calls that have a time-out of their own, or none. */
class TimeoutTest {
  private static final Duration SHORT_TIMEOUT = Duration.ofMillis(300);

  @Test
  void longerCallTimeoutOverridesTheCommunicatorsWithoutAWarning() {
    List<String> warnings =
        collectStallWarnings(
            "aab",
            "JCCL_TIMEOUT=2",
            comm -> {
              if (comm.rank() == 0) {
                TestClock.advanceMillis(3500);
                comm.barrier();
              } else if (comm.rank() == 1) {
                comm.withoutTimeout().barrier();
              } else {
                comm.submit(calls -> calls.withTimeout(Duration.ofMinutes(2)).barrier()).await();
              }
            });
    assertThat(warnings).isEmpty();
  }

  @ParameterizedTest
  @ValueSource(strings = {"call", "group", "submit"})
  void shorterCallTimeoutExpiresEvenWhileACallWithoutTimeoutIsPending(String callStyle) {
    List<Communicator> comms = Communicator.initAll(3, ThreadRanks.CONFIG);
    Communicator comm = comms.getFirst();
    Work unlimitedReceive = comm.submit(calls -> calls.withoutTimeout().recv(oneInt(), 1));
    Consumer<Collectives> receive = calls -> calls.recv(oneInt(), 2);
    JcclTimeoutException timeout =
        catchThrowableOfType(
            JcclTimeoutException.class,
            switch (callStyle) {
              case "call" -> () -> receive.accept(comm.withTimeout(SHORT_TIMEOUT));
              case "group" -> () -> comm.withTimeout(SHORT_TIMEOUT).group(receive);
              default ->
                  () -> comm.submit(c -> receive.accept(c.withTimeout(SHORT_TIMEOUT))).await();
            });
    assertThat(timeout.ranks()).containsExactly(2);
    assertThat(timeout)
        .hasMessageContaining("waited 0.3 s for rank 2; withTimeout sets this limit");
    assertThatThrownBy(unlimitedReceive::await).isInstanceOf(JcclTimeoutException.class);
    comms.forEach(Communicator::close);
  }

  @Test
  void callWithoutTimeoutFailsWhenItsPeerCloses() {
    LoopbackMachines.run(
        "ab",
        "JCCL_TIMEOUT=none",
        comm -> {
          if (comm.rank() == 0) {
            assertThatThrownBy(() -> comm.withoutTimeout().recv(oneInt(), 1))
                .isInstanceOf(RankFailedException.class);
          }
        });
  }

  /** Runs ranks, and returns the warnings about stalls that they printed. */
  static List<String> collectStallWarnings(
      String layout, String settings, ThreadRanks.Body<Communicator> body) {
    List<String> warnings = new CopyOnWriteArrayList<>();
    return Log.withWarningListener(
        warnings::add,
        () -> {
          LoopbackMachines.run(layout, settings, body);
          return warnings.stream().filter(text -> text.contains(" wait")).toList();
        });
  }

  private static Buffer oneInt() {
    return Buffer.of(new int[1]);
  }
}
