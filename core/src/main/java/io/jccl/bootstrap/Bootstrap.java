package io.jccl.bootstrap;

import static java.util.Objects.requireNonNull;

import io.jccl.JcclTimeoutException;
import io.jccl.RankFailedException;
import io.jccl.net.BootstrapHandle;
import io.jccl.net.ConnectionManager;
import io.jccl.net.FailureMessage;
import io.jccl.net.Frame;
import io.jccl.net.InterfaceSelector;
import io.jccl.net.Secret;
import io.jccl.os.Errors;
import io.jccl.os.HostInfo;
import io.jccl.peers.LocalPeers;
import io.jccl.peers.PeerInfo;
import io.jccl.peers.Peers;
import io.jccl.peers.ProcessPeers;
import io.jccl.peers.RankLayout;
import io.jccl.peers.RemotePeers;
import io.jccl.peers.ThreadPeers;
import io.jccl.settings.Settings;
import io.jccl.wait.Polling;
import java.net.InetAddress;
import java.util.List;
import java.util.function.BooleanSupplier;
import java.util.function.Function;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * Connects one rank to its peers during init. The rank looks for all others on its own machine, and
 * is done if it finds them there. Meanwhile it goes through three rounds at the bootstrap server.
 * After the first, all ranks are listening, so each can tell which ranks share its machine. The
 * second exchanges every rank's {@link PeerInfo}. The third confirms that all ranks are connected.
 */
public final class Bootstrap implements AutoCloseable {
  /**
   * How long ranks that should all be on this machine look for each other before they use the
   * bootstrap server, which needs a TCP port.
   */
  private static final long HEAD_START_NANOS = 2_000_000_000;

  /**
   * The most ranks that act as one machine. Every pair of local peers needs a socket, so more ranks
   * act as several machines.
   */
  private static final int MOST_NEIGHBOURS = 64;

  /** How long to wait for the server's last answer after learning that a peer has failed. */
  private static final long LAST_ANSWER_NANOS = 1_000_000_000;

  private static final Frame.Body BLANK = _ -> {};

  private final BootstrapRequest self;
  private final LocalRendezvous rendezvous;
  private @Nullable BootstrapClient client;
  private @Nullable ConnectionManager connectionManager;
  private @Nullable RemotePeers remotePeers;

  private Bootstrap(BootstrapRequest self, boolean alone) {
    this.self = self;
    Secret secret = self.handle().secret();
    rendezvous =
        new LocalRendezvous(
            self.settings()
                .find(Settings.HOSTID)
                .map(id -> secret.derive("host " + id))
                .orElse(secret),
            self.rank(),
            self.size(),
            alone,
            self.handle().serverHost() == BootstrapHandle.ServerHost.NONE_NO_SECRET);
  }

  /**
   * Bootstraps with the other ranks that hold the same bootstrap handle.
   *
   * @param allAreThreads whether all ranks are in this process; called once all have arrived
   * @return the peers, or null if all ranks are in this process and are too many to connect by
   *     sockets
   */
  public static @Nullable Peers attend(BootstrapRequest self, BooleanSupplier allAreThreads) {
    try (Bootstrap bootstrap = new Bootstrap(self, !self.sharesMemory() || !HostInfo.IS_LINUX)) {
      try {
        return bootstrap.meetAll(allAreThreads);
      } catch (RuntimeException e) {
        throw bootstrap.giveUp(e);
      }
    }
  }

  /** Returns whether a subset of these ranks would need a bootstrap server to bootstrap again. */
  public static boolean needsRoot(Peers peers) {
    return peers.remotePeers() != null || peers.size() > MOST_NEIGHBOURS || !HostInfo.IS_LINUX;
  }

  /**
   * Bootstraps ranks whose layout is already known. They exchange their peer info through {@code
   * allGather} instead of a bootstrap server.
   */
  public static Peers reconvene(
      BootstrapRequest self,
      RankLayout layout,
      Function<byte[], List<byte[]>> share,
      Runnable barrier) {
    try (Bootstrap bootstrap =
        new Bootstrap(self, layout.ranksOnMachineOf(self.rank()).size() == 1)) {
      try {
        return bootstrap.meetKnown(layout, share, barrier);
      } catch (RuntimeException e) {
        throw bootstrap.giveUp(e);
      }
    }
  }

  private @Nullable Peers meetAll(BooleanSupplier allAreThreads) {
    if (self.handle().serverHost() == BootstrapHandle.ServerHost.CREATOR) {
      // Create the client now, so that the other ranks learn of any failure in the steps below.
      root();
    }
    if (self.settings().find(Settings.SOCKET_IFNAME).isPresent()) {
      // A misspelt interface name is an error even if all ranks are on one machine.
      var _ = InterfaceSelector.usable(self.settings());
    }
    lookAround();
    List<PeerInfo> peerInfos = rendezvous.isComplete() ? List.of() : gatherCards();
    RankLayout found =
        new RankLayout(
            self.size(), r -> peerInfos.isEmpty() ? 0 : peerInfos.get(r).lowestLocalPeer());
    boolean asThreads =
        found.machines() == 1
            && self.size() > MOST_NEIGHBOURS
            && self.size() <= LocalPeers.MAX_RANKS
            && allAreThreads.getAsBoolean();
    RankLayout layout = found.limitedTo(MOST_NEIGHBOURS);
    if (asThreads) {
      round(BLANK, () -> false);
    } else if (layout.machines() > 1) {
      PeerInfo.checkSharedSettings(peerInfos);
      link(layout, peerInfos);
      awaitAllLinked();
    } else {
      await(rendezvous::isComplete);
      if (client != null) {
        client.dismiss();
      }
    }
    BootstrapClient.forget(self.handle());
    return asThreads ? null : seat(layout);
  }

  /**
   * Starts to look for local peers. If all ranks should be on this machine, this waits a while for
   * them.
   */
  private void lookAround() {
    boolean hasRoot = self.handle().hasRoot();
    if (!hasRoot && (!self.sharesMemory() || self.size() > MOST_NEIGHBOURS)) {
      throw Errors.usage("these ranks must talk by TCP, which needs a secret; set JCCL_SECRET");
    }
    if (self.size() <= MOST_NEIGHBOURS) {
      rendezvous.seek(IntStream.range(0, self.size()).boxed().toList());
      boolean hopeful = self.sharesMemory() && self.settings().find(Settings.HOSTID).isEmpty();
      if (!hasRoot || (hopeful && self.handle().isLocal())) {
        await(
            () ->
                rendezvous.isComplete()
                    || (hasRoot && self.deadline().elapsedNanos() > HEAD_START_NANOS));
      }
    }
  }

  /**
   * Returns the peer info of all ranks, or an empty list if all have been found on this machine
   * meanwhile.
   */
  private List<PeerInfo> gatherCards() {

    if (round(BLANK, rendezvous::isComplete).isEmpty()) {
      return List.of();
    }
    return PeerInfo.readAll(
        round(peerInfo(rendezvous.lowestNeighbour(), root().address()), rendezvous::isComplete));
  }

  private Peers meetKnown(
      RankLayout layout, Function<byte[], List<byte[]>> share, Runnable barrier) {
    boolean spans = layout.machines() > 1;
    rendezvous.seek(layout.ranksOnMachineOf(self.rank()));
    List<byte[]> all = share.apply(spans ? peerInfo(0, null).toBytes() : new byte[0]);
    if (spans) {
      link(
          layout,
          PeerInfo.readAll(
              all.stream().map(card -> new Frame(Frame.FrameKind.PEER_INFO, card)).toList()));
    }
    await(rendezvous::isComplete);
    barrier.run();
    return seat(layout);
  }

  private PeerInfo peerInfo(int lowestNeighbour, @Nullable InetAddress proven) {
    connectionManager =
        new ConnectionManager(self.handle(), self.rank(), self.size(), self.settings());
    return new PeerInfo(
        lowestNeighbour,
        connectionManager
            .listenAddress(self.proven() != null ? self.proven() : proven)
            .byNearestInterface(self.settings()),
        HostInfo.name(),
        HostInfo.PID,
        self.legacy(),
        self.terms().get());
  }

  private BootstrapClient root() {
    if (client == null) {
      client = new BootstrapClient(self.handle(), self.rank(), self.size(), self.settings());
    }
    return client;
  }

  /**
   * Runs one round at the server, and returns the contributions of all ranks. Returns an empty list
   * if the round has become unnecessary meanwhile.
   */
  private List<Frame> round(Frame.Body card, BooleanSupplier moot) {
    BootstrapClient root = root();
    root.handIn(card);
    await(() -> moot.getAsBoolean() || root.isComplete());
    return moot.getAsBoolean() ? List.of() : root.cards();
  }

  private void link(RankLayout layout, List<PeerInfo> peerInfos) {
    rendezvous.seek(layout.ranksOnMachineOf(self.rank()));
    remotePeers =
        new RemotePeers(
            self.rank(), layout, peerInfos, requireNonNull(connectionManager), self.settings());
    await(this::isLinked);
  }

  /**
   * Runs the last round. A peer may finish its init and die before the server's answer reaches this
   * rank. This rank then still finishes its own init, so that it has a communicator to shrink.
   */
  private void awaitAllLinked() {
    try {
      round(BLANK, () -> false);
    } catch (RankFailedException e) {
      BooleanSupplier answered =
          () -> {
            root().poll();
            return root().isComplete();
          };
      if (!Polling.until(answered, LAST_ANSWER_NANOS)) {
        throw e;
      }
    }
  }

  /**
   * Sets up shared memory with the local peers, and moves the connections that outlive the
   * bootstrap into the result.
   */
  private Peers seat(RankLayout layout) {
    List<Integer> ranks = layout.ranksOnMachineOf(self.rank());
    long bytes = self.workspaceBytes().applyAsLong(ranks.size());
    LocalPeers localPeers =
        ranks.size() == 1
            ? ThreadPeers.create(ranks, bytes).getFirst()
            : ProcessPeers.join(
                self.rank(),
                ranks,
                rendezvous::takeSockets,
                bytes,
                self.legacy(),
                missing -> self.deadline().check(missing, () -> "", true));
    Peers peers = new Peers(self.rank(), layout, localPeers, remotePeers);
    if (remotePeers != null) {
      remotePeers = null;
      connectionManager = null;
    }
    return peers;
  }

  /**
   * Polls until {@code done} is true. The pauses grow with the time since the last local peer
   * connected.
   */
  private void await(BooleanSupplier done) {
    for (long since = System.nanoTime(); ; ) {
      since = rendezvous.poll() ? System.nanoTime() : since;
      if (client != null && rendezvous.memberHasMetAll()) {
        // The server may have closed before this rank reached it.
        client.dismiss();
      }
      if (client != null && !done.getAsBoolean()) {
        client.poll();
      }
      if (done.getAsBoolean()) {
        return;
      }
      checkPatience();
      rendezvous.pause(since);
    }
  }

  private void checkPatience() {
    try {
      self.deadline().check(this::missing, this::obstacles, isLinked());
    } catch (JcclTimeoutException e) {
      throw client == null || client.canNameMissing()
          ? e
          : new JcclTimeoutException(List.of(), String.valueOf(e.getMessage()));
    }
  }

  /**
   * Returns whether this rank has made all of its connections, and only waits for the other ranks.
   */
  private boolean isLinked() {
    return remotePeers != null
        && remotePeers.unconnectedPeers().isEmpty()
        && rendezvous.isComplete();
  }

  private List<Integer> missing() {
    if (remotePeers != null && !isLinked()) {
      List<Integer> unlinked = remotePeers.unconnectedPeers();
      return unlinked.isEmpty() ? rendezvous.missing() : unlinked;
    }
    // The server's last report may predate this rank's own contribution, and so may list this rank.
    List<Integer> atRoot =
        client == null
            ? List.of()
            : client.missing().stream().filter(rank -> rank != self.rank()).toList();
    return atRoot.isEmpty() ? rendezvous.missing() : atRoot;
  }

  private String obstacles() {
    if (remotePeers != null) {
      return remotePeers.describePendingAttempts(true);
    }
    boolean barred = self.handle().serverHost() == BootstrapHandle.ServerHost.NONE_NO_SECRET;
    return client != null
        ? client.obstacle()
        : barred ? ". Without JCCL_SECRET, only this user's ranks on this machine can join" : "";
  }

  /**
   * Tells the other ranks why this rank's init has failed. Returns the exception to throw, which
   * may be an earlier failure of another rank.
   */
  private RuntimeException giveUp(RuntimeException cause) {
    // This frees a file descriptor, which a rank that has run out needs to reach the server.
    rendezvous.stopListening();
    RuntimeException first = client == null ? cause : client.giveUp(cause);
    FailureMessage why = FailureMessage.of(first, self.rank());
    rendezvous.excuse(why);
    if (remotePeers != null) {
      remotePeers.announceFailure(why);
    }
    return first;
  }

  @Override
  public void close() {
    try (rendezvous;
        BootstrapClient _ = client;
        ConnectionManager _ = connectionManager;
        RemotePeers _ = remotePeers) {
      // This closes every resource that is not null.
    }
  }
}
