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
import io.jccl.net.NearestAdapters;
import io.jccl.net.Secret;
import io.jccl.os.UnixSocket;
import io.jccl.peers.LocalMessage;
import io.jccl.peers.LocalPeerConnection;
import io.jccl.peers.PluginOffer;
import io.jccl.peers.ProcessPeers;
import io.jccl.settings.Settings;
import io.jccl.settings.Version;
import io.jccl.wait.MonotonicClock;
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
  void unauthenticatedConnectionsNeitherJoinNorDelayARank() throws Exception {
    CompletableFuture<Map<Integer, UnixSocket>> zero = startRendezvous(0, 2);
    connect().close();
    try (UnixSocket _ = connect();
        UnixSocket incomplete = connect();
        UnixSocket impostor = connect()) {
      incomplete.send(new byte[3], null);
      Secret wrong = Secret.random();
      assertThatExceptionOfType(IOException.class)
          .isThrownBy(
              () -> authenticate(impostor, wrong, new Hello("neighbour", 1, 2, 0, Version.TEXT)));
      assertThat(zero).isNotDone();
      for (Map<Integer, UnixSocket> sockets : List.of(startRendezvous(1, 2).get(), zero.get())) {
        assertThat(sockets).hasSize(1);
        sockets.values().forEach(UnixSocket::close);
      }
    }
  }

  @Test
  void anotherVersionIsNamed() throws Exception {
    CompletableFuture<?> zero = startRendezvous(0, 2);
    try (UnixSocket socket = connect()) {
      assertThat(authenticate(socket, secret, new Hello("neighbour", 1, 2, 0, "9.9")).version())
          .isEqualTo(Version.TEXT);
      assertThat(failureOf(zero))
          .isInstanceOf(JcclException.class)
          .hasMessageContainingAll("same version", "rank 1 has 9.9");
    }
  }

  @Test
  void rankThatWaitsForSharedStateLearnsWhyAnotherRankLeft() throws Exception {
    List<Integer> ranks = List.of(0, 1, 2);
    InitDeadline deadline = new InitDeadline(Duration.ofSeconds(20), () -> {});
    try (LocalRendezvous zero = new LocalRendezvous(secret, 0, 3, false, true)) {
      zero.connectTo(ranks);
      var silent = startRendezvous(1, 3);
      var leaving = startRendezvous(2, 3);
      while (!zero.isComplete()) {
        zero.poll();
        zero.pause(MonotonicClock.nanoTime());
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
  void peerThatLeavesHalfWayIsNamed() throws Exception {
    CompletableFuture<?> zero = startRendezvous(0, 3);
    try (UnixSocket socket = connect()) {
      authenticate(socket, secret, new Hello("neighbour", 2, 3, 0, Version.TEXT));
    }
    assertThat(failureOf(zero))
        .isInstanceOf(RankFailedException.class)
        .hasMessageContainingAll("rank 2 (pid ", "died", "ranks [1] were missing");
  }

  @Test
  void peerThatLeavesBecauseOfAnotherPassesTheBlameOn() throws Exception {
    CompletableFuture<?> zero = startRendezvous(0, 3);
    try (UnixSocket socket = connect()) {
      authenticate(socket, secret, new Hello("neighbour", 2, 3, 0, Version.TEXT));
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
  void rankWithoutServerKeepsTheRanksThatAPeerHasNamed() throws Exception {
    CompletableFuture<?> zero = initWithoutServer(Duration.ofSeconds(60));
    try (UnixSocket socket = connect()) {
      authenticate(socket, secret, new Hello("neighbour", 2, 3, 0, Version.TEXT));
      LocalPeerConnection.sendFailure(
          socket,
          new FailureMessage(FailureMessage.FailureKind.TIMEOUT, List.of(1), "rank 1 is silent"));
    }
    assertThat(failureOf(zero))
        .isInstanceOfSatisfying(
            JcclTimeoutException.class, e -> assertThat(e.ranks()).containsExactly(1));
  }

  @Test
  void rankWithoutServerNamesMissingRanksOnceAPeerHasConnectedToAll() throws Exception {
    CompletableFuture<?> zero = initWithoutServer(Duration.ofSeconds(3));
    try (UnixSocket socket = connect();
        Region sharedState = Region.shared(4096)) {
      authenticate(socket, secret, new Hello("neighbour", 2, 3, 0, Version.TEXT));
      new LocalPeerConnection(socket, LocalMessage::close)
          .offer(LocalPeerConnection.SHARED_STATE_KEY, sharedState);
      assertThat(failureOf(zero))
          .hasMessageNotContaining("server could not be reached")
          .isInstanceOfSatisfying(
              JcclTimeoutException.class, e -> assertThat(e.ranks()).containsExactly(1));
    }
  }

  @Test
  void offerThatShowsThatAPeerHasConnectedToAllCanStillBeMapped() throws Exception {
    try (LocalRendezvous zero = new LocalRendezvous(secret, 0, 3, false, true);
        UnixSocket socket = connect();
        Region sharedState = Region.shared(4096)) {
      Handshake two =
          Handshake.outgoing(HandshakeChannel.of(socket), secret, new Hello("neighbour", 2, 3, 0));
      while (two.poll() == null) {
        zero.poll();
      }
      new LocalPeerConnection(socket, LocalMessage::close)
          .offer(LocalPeerConnection.SHARED_STATE_KEY, sharedState);
      while (!zero.peerHasConnectedAll()) {
        zero.poll();
        zero.pause(MonotonicClock.nanoTime());
      }
      try (LocalPeerConnection peer =
          new LocalPeerConnection(zero.takeSockets().get(2), LocalMessage::close)) {
        peer.read();
        assertThat(peer.find(LocalPeerConnection.SHARED_STATE_KEY)).isNotNull();
      }
    }
  }

  /** Starts rank 0 of three, with a handle whose bootstrap server cannot be reached. */
  private CompletableFuture<?> initWithoutServer(Duration timeout) {
    return inBackground(() -> Bootstrap.run(rankZeroOfThree(timeout), () -> false));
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
        null,
        () -> NearestAdapters.NONE,
        () -> PluginOffer.NONE,
        true,
        List::of,
        _ -> 0,
        new InitDeadline(timeout, () -> {}));
  }

  private CompletableFuture<Map<Integer, UnixSocket>> startRendezvous(int rank, int size) {
    return inBackground(
        () -> {
          try (LocalRendezvous rendezvous = new LocalRendezvous(secret, rank, size, false, true)) {
            rendezvous.connectTo(IntStream.range(0, size).boxed().toList());
            for (rendezvous.poll(); !rendezvous.isComplete(); rendezvous.poll()) {
              rendezvous.pause(MonotonicClock.nanoTime());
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

  private UnixSocket connect() throws InterruptedException {
    UnixSocket socket;
    while ((socket = UnixSocket.connect(secret.name("rank 0"))) == null) {
      Thread.sleep(1);
    }
    return socket;
  }

  private static Hello authenticate(UnixSocket socket, Secret secret, Hello hello)
      throws Exception {
    Handshake handshake = Handshake.outgoing(HandshakeChannel.of(socket), secret, hello);
    Hello other;
    while ((other = handshake.poll()) == null) {
      Thread.sleep(1);
    }
    return other;
  }
}
