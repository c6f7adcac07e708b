package io.jccl.control;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;

import io.jccl.JcclException;
import io.jccl.RankFailedException;
import io.jccl.net.Failure;
import io.jccl.net.Handshake;
import io.jccl.net.Hello;
import io.jccl.net.Invitation;
import io.jccl.net.Secret;
import io.jccl.net.Wire;
import io.jccl.os.UnixSocket;
import io.jccl.settings.Settings;
import io.jccl.settings.Version;
import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

/** Only members get in. The test plays the callers of its own rank 0. */
class RendezvousTest {
  private final Secret secret = Secret.random();

  @Test
  void strangersNeitherJoinNorDelayAMember() throws Exception {
    CompletableFuture<Map<Integer, UnixSocket>> zero = meet(0, 2);
    dial().close();
    try (UnixSocket _ = dial();
        UnixSocket mumbler = dial();
        UnixSocket impostor = dial()) {
      mumbler.send(new byte[3], null);
      Secret wrong = Secret.random();
      assertThatExceptionOfType(IOException.class)
          .isThrownBy(() -> shake(impostor, wrong, new Hello("neighbour", 1, 2, 0, Version.TEXT)));
      assertThat(zero).isNotDone();
      for (Map<Integer, UnixSocket> met : List.of(meet(1, 2).get(), zero.get())) {
        assertThat(met).hasSize(1);
        met.values().forEach(UnixSocket::close);
      }
    }
  }

  @Test
  void anotherVersionIsNamed() throws Exception {
    CompletableFuture<?> zero = meet(0, 2);
    try (UnixSocket socket = dial()) {
      assertThat(shake(socket, secret, new Hello("neighbour", 1, 2, 0, "9.9")).version())
          .isEqualTo(Version.TEXT);
      assertThat(zero.handle((_, e) -> e.getCause()).get())
          .isInstanceOf(JcclException.class)
          .hasMessageContainingAll("same version", "rank 1 has 9.9");
    }
  }

  @Test
  void rankThatWaitsForOneBoardHearsWhyAnotherRankLeft() throws Exception {
    List<Integer> ranks = List.of(0, 1, 2);
    Applicant self =
        new Applicant(
            Invitation.ofCreator(secret, List.of()),
            0,
            3,
            -1,
            null,
            Settings.of(Map.of()),
            true,
            List::of,
            _ -> 0,
            new Patience(Duration.ofSeconds(20), () -> {}));
    try (Rendezvous zero = new Rendezvous(secret, 0, 3, false, true)) {
      zero.seek(ranks);
      var silent = meet(1, 3);
      var leaving = meet(2, 3);
      while (!zero.isComplete()) {
        zero.poll();
        zero.pause(System.nanoTime());
      }
      silent.join();
      for (UnixSocket socket : leaving.get().values()) {
        Peer.sendExcuse(socket, new Failure(Failure.Sort.TIMEOUT, List.of(1), "rank 1 is silent"));
        socket.close();
      }
      assertThatExceptionOfType(JcclException.class)
          .isThrownBy(() -> ProcessNeighbours.join(self, ranks, zero, 0))
          .withMessage("rank 1 is silent");
      silent.get().values().forEach(UnixSocket::close);
    }
  }

  @Test
  void memberThatLeavesHalfWayIsNamed() throws Exception {
    CompletableFuture<?> zero = meet(0, 3);
    try (UnixSocket socket = dial()) {
      shake(socket, secret, new Hello("neighbour", 2, 3, 0, Version.TEXT));
    }
    assertThat(zero.handle((_, e) -> e.getCause()).get())
        .isInstanceOf(RankFailedException.class)
        .hasMessageContainingAll("rank 2 (pid ", "died", "lacked [1]");
  }

  @Test
  void memberThatLeavesBecauseOfAnotherPassesTheBlameOn() throws Exception {
    CompletableFuture<?> zero = meet(0, 3);
    try (UnixSocket socket = dial()) {
      shake(socket, secret, new Hello("neighbour", 2, 3, 0, Version.TEXT));
      Peer.sendExcuse(socket, new Failure(Failure.Sort.RANK_FAILED, List.of(1), "rank 1 died"));
    }
    assertThat(zero.handle((_, e) -> e.getCause()).get())
        .hasMessage("rank 1 died")
        .isInstanceOfSatisfying(
            RankFailedException.class, e -> assertThat(e.ranks()).containsExactly(1));
  }

  private CompletableFuture<Map<Integer, UnixSocket>> meet(int rank, int size) {
    return CompletableFuture.supplyAsync(
        () -> {
          try (Rendezvous rendezvous = new Rendezvous(secret, rank, size, false, true)) {
            rendezvous.seek(IntStream.range(0, size).boxed().toList());
            for (rendezvous.poll(); !rendezvous.isComplete(); rendezvous.poll()) {
              rendezvous.pause(System.nanoTime());
            }
            return rendezvous.takeSockets();
          }
        },
        task -> Thread.ofPlatform().daemon().start(task));
  }

  private UnixSocket dial() throws InterruptedException {
    UnixSocket socket;
    while ((socket = UnixSocket.connect(secret.name("rank 0"))) == null) {
      Thread.sleep(1);
    }
    return socket;
  }

  private static Hello shake(UnixSocket socket, Secret secret, Hello hello) throws Exception {
    Handshake handshake = Handshake.dial(Wire.of(socket), secret, hello);
    Hello other;
    while ((other = handshake.poll()) == null) {
      Thread.sleep(1);
    }
    return other;
  }
}
