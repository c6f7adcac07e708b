package io.jccl.bootstrap;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;

import io.jccl.JcclException;
import io.jccl.JcclTimeoutException;
import io.jccl.RankFailedException;
import io.jccl.memory.Region;
import io.jccl.net.BootstrapHandle;
import io.jccl.net.FailureMessage;
import io.jccl.net.Handshake;
import io.jccl.net.HandshakeChannel;
import io.jccl.net.Hello;
import io.jccl.net.Secret;
import io.jccl.os.UnixSocket;
import io.jccl.peers.LocalMessage;
import io.jccl.peers.LocalPeerConnection;
import io.jccl.peers.ProcessPeers;
import io.jccl.settings.Settings;
import io.jccl.settings.Version;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

/**
 * Tests that only authenticated ranks join, and that failures name the right rank. Each test runs a
 * rank 0, and plays the peers that connect to it.
 */
class LocalRendezvousTest {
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
      assertThat(failureOf(zero))
          .isInstanceOf(JcclException.class)
          .hasMessageContainingAll("same version", "rank 1 has 9.9");
    }
  }

  @Test
  void rankThatWaitsForOneBoardHearsWhyAnotherRankLeft() throws Exception {
    List<Integer> ranks = List.of(0, 1, 2);
    InitDeadline deadline = new InitDeadline(Duration.ofSeconds(20), () -> {});
    try (LocalRendezvous zero = new LocalRendezvous(secret, 0, 3, false, true)) {
      zero.seek(ranks);
      var silent = meet(1, 3);
      var leaving = meet(2, 3);
      while (!zero.isComplete()) {
        zero.poll();
        zero.pause(System.nanoTime());
      }
      silent.join();
      for (UnixSocket socket : leaving.get().values()) {
        LocalPeerConnection.sendFailure(
            socket,
            new FailureMessage(FailureMessage.FailureKind.TIMEOUT, List.of(1), "rank 1 is silent"));
        socket.close();
      }
      assertThatExceptionOfType(JcclException.class)
          .isThrownBy(
              () ->
                  ProcessPeers.join(
                      0,
                      ranks,
                      zero::takeSockets,
                      0,
                      -1,
                      missing -> deadline.check(missing, () -> "", true)))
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
    assertThat(failureOf(zero))
        .isInstanceOf(RankFailedException.class)
        .hasMessageContainingAll("rank 2 (pid ", "died", "lacked [1]");
  }

  @Test
  void memberThatLeavesBecauseOfAnotherPassesTheBlameOn() throws Exception {
    CompletableFuture<?> zero = meet(0, 3);
    try (UnixSocket socket = dial()) {
      shake(socket, secret, new Hello("neighbour", 2, 3, 0, Version.TEXT));
      LocalPeerConnection.sendFailure(
          socket,
          new FailureMessage(FailureMessage.FailureKind.RANK_FAILED, List.of(1), "rank 1 died"));
    }
    assertThat(failureOf(zero))
        .hasMessage("rank 1 died")
        .isInstanceOfSatisfying(
            RankFailedException.class, e -> assertThat(e.ranks()).containsExactly(1));
  }

  @Test
  void rankThatHasNoRootKeepsTheRanksThatAMemberHasNamed() throws Exception {
    CompletableFuture<?> zero = initWithoutRoot(Duration.ofSeconds(60));
    try (UnixSocket socket = dial()) {
      shake(socket, secret, new Hello("neighbour", 2, 3, 0, Version.TEXT));
      LocalPeerConnection.sendFailure(
          socket,
          new FailureMessage(FailureMessage.FailureKind.TIMEOUT, List.of(1), "rank 1 is silent"));
    }
    assertThat(failureOf(zero))
        .isInstanceOfSatisfying(
            JcclTimeoutException.class, e -> assertThat(e.ranks()).containsExactly(1));
  }

  @Test
  void rankThatHasNoRootNamesTheMissingOnceAMemberHasMetAll() throws Exception {
    CompletableFuture<?> zero = initWithoutRoot(Duration.ofSeconds(3));
    try (UnixSocket socket = dial();
        Region board = Region.shared(4096)) {
      shake(socket, secret, new Hello("neighbour", 2, 3, 0, Version.TEXT));
      new LocalPeerConnection(socket, LocalMessage::close)
          .offer(LocalPeerConnection.SHARED_STATE_KEY, board);
      assertThat(failureOf(zero))
          .hasMessageNotContaining("server could not be reached")
          .isInstanceOfSatisfying(
              JcclTimeoutException.class, e -> assertThat(e.ranks()).containsExactly(1));
    }
  }

  @Test
  void offerThatShowsThatAMemberHasMetAllCanStillBeMapped() throws Exception {
    try (LocalRendezvous zero = new LocalRendezvous(secret, 0, 3, false, true);
        UnixSocket socket = dial();
        Region board = Region.shared(4096)) {
      Handshake two =
          Handshake.outgoing(HandshakeChannel.of(socket), secret, new Hello("neighbour", 2, 3, 0));
      while (two.poll() == null) {
        zero.poll();
      }
      new LocalPeerConnection(socket, LocalMessage::close)
          .offer(LocalPeerConnection.SHARED_STATE_KEY, board);
      while (!zero.memberHasMetAll()) {
        zero.poll();
        zero.pause(System.nanoTime());
      }
      try (LocalPeerConnection member =
          new LocalPeerConnection(zero.takeSockets().get(2), LocalMessage::close)) {
        member.read();
        assertThat(member.find(LocalPeerConnection.SHARED_STATE_KEY)).isNotNull();
      }
    }
  }

  /** Starts rank 0 of three, with a handle whose bootstrap server cannot be reached. */
  private CompletableFuture<?> initWithoutRoot(Duration timeout) {
    return inBackground(() -> Bootstrap.attend(rankZeroOfThree(timeout), () -> false));
  }

  private BootstrapRequest rankZeroOfThree(Duration timeout) {
    InetSocketAddress nowhere = new InetSocketAddress(InetAddress.getLoopbackAddress(), 0);
    return new BootstrapRequest(
        BootstrapHandle.ofCreator(secret, List.of(nowhere)),
        0,
        3,
        -1,
        null,
        Settings.of(Map.of()),
        true,
        List::of,
        _ -> 0,
        new InitDeadline(timeout, () -> {}));
  }

  private CompletableFuture<Map<Integer, UnixSocket>> meet(int rank, int size) {
    return inBackground(
        () -> {
          try (LocalRendezvous rendezvous = new LocalRendezvous(secret, rank, size, false, true)) {
            rendezvous.seek(IntStream.range(0, size).boxed().toList());
            for (rendezvous.poll(); !rendezvous.isComplete(); rendezvous.poll()) {
              rendezvous.pause(System.nanoTime());
            }
            return rendezvous.takeSockets();
          }
        });
  }

  private static <T> CompletableFuture<T> inBackground(Supplier<T> rank) {
    return CompletableFuture.supplyAsync(rank, task -> Thread.ofPlatform().daemon().start(task));
  }

  private static Throwable failureOf(CompletableFuture<?> rank) throws Exception {
    return rank.handle((_, e) -> e.getCause()).get();
  }

  private UnixSocket dial() throws InterruptedException {
    UnixSocket socket;
    while ((socket = UnixSocket.connect(secret.name("rank 0"))) == null) {
      Thread.sleep(1);
    }
    return socket;
  }

  private static Hello shake(UnixSocket socket, Secret secret, Hello hello) throws Exception {
    Handshake handshake = Handshake.outgoing(HandshakeChannel.of(socket), secret, hello);
    Hello other;
    while ((other = handshake.poll()) == null) {
      Thread.sleep(1);
    }
    return other;
  }
}
