package io.jccl.bootstrap;

import static java.util.Objects.requireNonNull;

import io.jccl.JcclTimeoutException;
import io.jccl.RankFailedException;
import io.jccl.net.BootstrapHandle;
import io.jccl.net.ConnectionManager;
import io.jccl.net.FailureMessage;
import io.jccl.net.Frame;
import io.jccl.net.InterfaceSelector;
import io.jccl.net.ListenAddress;
import io.jccl.net.RailInterfaces;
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
import io.jccl.wait.MonotonicClock;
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
  private static final long LOCAL_SEARCH_NANOS = 2_000_000_000;

  /**
   * The most ranks that act as one machine. Every pair of local peers needs a socket, so more ranks
   * act as several machines.
   */
  private static final int MAX_LOCAL_SIZE = 64;

  /** How long to wait for the server's last answer after learning that a peer has failed. */
  private static final long LAST_ANSWER_NANOS = 1_000_000_000;

  private static final Frame.Body EMPTY_BODY = _ -> {};

  private final BootstrapRequest request;
  private final LocalRendezvous rendezvous;
  private @Nullable BootstrapClient client;
  private @Nullable ConnectionManager connectionManager;
  private @Nullable RemotePeers remotePeers;

  private Bootstrap(BootstrapRequest request, boolean alone) {
    this.request = request;
    Secret secret = request.handle().secret();
    rendezvous =
        new LocalRendezvous(
            request
                .settings()
                .find(Settings.HOSTID)
                .map(id -> secret.derive("host " + id))
                .orElse(secret),
            request.rank(),
            request.size(),
            alone,
            request.handle().serverHost() == BootstrapHandle.ServerHost.NONE_NO_SECRET);
  }

  /**
   * Bootstraps with the other ranks that hold the same bootstrap handle.
   *
   * @param allAreThreads whether all ranks are in this process; called once all have arrived
   * @return the peers, or null if all ranks are in this process and are too many to connect by
   *     sockets
   */
  public static @Nullable Peers run(BootstrapRequest request, BooleanSupplier allAreThreads) {
    try (Bootstrap bootstrap =
        new Bootstrap(request, !request.sharesMemory() || !HostInfo.IS_LINUX)) {
      try {
        return bootstrap.connectAll(allAreThreads);
      } catch (RuntimeException e) {
        throw bootstrap.fail(e);
      }
    }
  }

  /** Returns whether a subset of these ranks would need a bootstrap server to bootstrap again. */
  public static boolean needsServer(Peers peers) {
    return peers.remotePeers() != null || peers.size() > MAX_LOCAL_SIZE || !HostInfo.IS_LINUX;
  }

  /**
   * Bootstraps ranks whose layout is already known. They exchange their peer info through {@code
   * allGather} instead of a bootstrap server.
   */
  public static Peers runWithLayout(
      BootstrapRequest request,
      RankLayout layout,
      Function<byte[], List<byte[]>> allGather,
      Runnable barrier) {
    try (Bootstrap bootstrap =
        new Bootstrap(request, layout.ranksOnMachineOf(request.rank()).size() == 1)) {
      try {
        return bootstrap.connectKnown(layout, allGather, barrier);
      } catch (RuntimeException e) {
        throw bootstrap.fail(e);
      }
    }
  }

  private @Nullable Peers connectAll(BooleanSupplier allAreThreads) {
    if (request.handle().serverHost() == BootstrapHandle.ServerHost.CREATOR) {
      // Create the client now, so that the other ranks learn of any failure in the steps below.
      ensureClient();
    }
    if (request.settings().find(Settings.SOCKET_IFNAME).isPresent()) {
      // A misspelt interface name is an error even if all ranks are on one machine.
      var _ = InterfaceSelector.usable(request.settings());
    }
    searchLocally();
    List<PeerInfo> peerInfos = rendezvous.isComplete() ? List.of() : gatherPeerInfos();
    RankLayout found =
        new RankLayout(
            request.size(), r -> peerInfos.isEmpty() ? 0 : peerInfos.get(r).lowestRankOnMachine());
    boolean asThreads =
        found.machines() == 1
            && request.size() > MAX_LOCAL_SIZE
            && request.size() <= LocalPeers.MAX_RANKS
            && allAreThreads.getAsBoolean();
    RankLayout layout = found.limitedTo(MAX_LOCAL_SIZE);
    if (asThreads) {
      runRound(EMPTY_BODY, () -> false);
    } else if (layout.machines() > 1) {
      PeerInfo.checkSharedSettings(peerInfos);
      connectPeers(layout, peerInfos);
      awaitAllConnected();
    } else {
      await(rendezvous::isComplete);
      if (client != null) {
        client.dismiss();
      }
    }
    BootstrapClient.endSession(request.handle());
    return asThreads ? null : buildPeers(layout);
  }

  /**
   * Starts to look for local peers. If all ranks should be on this machine, this waits a while for
   * them.
   */
  private void searchLocally() {
    boolean hasServer = request.handle().hasServer();
    if (!hasServer && (!request.sharesMemory() || request.size() > MAX_LOCAL_SIZE)) {
      throw Errors.usage("these ranks must talk by TCP, which needs a secret; set JCCL_SECRET");
    }
    if (request.size() <= MAX_LOCAL_SIZE) {
      rendezvous.connectTo(IntStream.range(0, request.size()).boxed().toList());
      boolean mayAllBeLocal =
          request.sharesMemory() && request.settings().find(Settings.HOSTID).isEmpty();
      if (!hasServer || (mayAllBeLocal && request.handle().isLocal())) {
        await(
            () ->
                rendezvous.isComplete()
                    || (hasServer && request.deadline().elapsedNanos() > LOCAL_SEARCH_NANOS));
      }
    }
  }

  /**
   * Returns the peer info of all ranks, or an empty list if all have been found on this machine
   * meanwhile.
   */
  private List<PeerInfo> gatherPeerInfos() {

    if (runRound(EMPTY_BODY, rendezvous::isComplete).isEmpty()) {
      return List.of();
    }
    return PeerInfo.readAll(
        runRound(
            peerInfo(rendezvous.lowestRankOnMachine(), ensureClient().address()),
            rendezvous::isComplete));
  }

  private Peers connectKnown(
      RankLayout layout, Function<byte[], List<byte[]>> allGather, Runnable barrier) {
    boolean spansMachines = layout.machines() > 1;
    rendezvous.connectTo(layout.ranksOnMachineOf(request.rank()));
    List<byte[]> all = allGather.apply(spansMachines ? peerInfo(0, null).toBytes() : new byte[0]);
    if (spansMachines) {
      connectPeers(
          layout,
          PeerInfo.readAll(
              all.stream()
                  .map(contribution -> new Frame(Frame.FrameKind.PEER_INFO, contribution))
                  .toList()));
    }
    await(rendezvous::isComplete);
    barrier.run();
    return buildPeers(layout);
  }

  private PeerInfo peerInfo(int lowestRankOnMachine, @Nullable InetAddress reachableAddress) {
    connectionManager =
        new ConnectionManager(request.handle(), request.rank(), request.size(), request.settings());
    ListenAddress address =
        connectionManager
            .listenAddress(
                request.reachableAddress() != null ? request.reachableAddress() : reachableAddress)
            .byNearestInterface(request.settings());
    return new PeerInfo(
        lowestRankOnMachine,
        address,
        request.rdmaPorts().get(),
        RailInterfaces.nearest(
            request.settings(), address.addresses().getFirst(), request.gpuBusId()),
        request.plugin().get(),
        HostInfo.name(),
        HostInfo.PID,
        request.parentProgress(),
        request.sharedSettings().get());
  }

  private BootstrapClient ensureClient() {
    if (client == null) {
      client =
          new BootstrapClient(request.handle(), request.rank(), request.size(), request.settings());
    }
    return client;
  }

  /**
   * Runs one round at the server, and returns the contributions of all ranks. Returns an empty list
   * if the round has become unnecessary meanwhile.
   */
  private List<Frame> runRound(Frame.Body contribution, BooleanSupplier isUnnecessary) {
    BootstrapClient serverClient = ensureClient();
    serverClient.contribute(contribution);
    await(() -> isUnnecessary.getAsBoolean() || serverClient.isComplete());
    return isUnnecessary.getAsBoolean() ? List.of() : serverClient.contributions();
  }

  private void connectPeers(RankLayout layout, List<PeerInfo> peerInfos) {
    rendezvous.connectTo(layout.ranksOnMachineOf(request.rank()));
    remotePeers =
        new RemotePeers(
            request.rank(),
            layout,
            peerInfos,
            requireNonNull(connectionManager),
            request.settings());
    await(this::isConnected);
  }

  /**
   * Runs the last round. A peer may finish its init and die before the server's answer reaches this
   * rank. This rank then still finishes its own init, so that it has a communicator to shrink.
   */
  private void awaitAllConnected() {
    try {
      runRound(EMPTY_BODY, () -> false);
    } catch (RankFailedException e) {
      BooleanSupplier answered =
          () -> {
            ensureClient().poll();
            return ensureClient().isComplete();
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
  private Peers buildPeers(RankLayout layout) {
    List<Integer> ranks = layout.ranksOnMachineOf(request.rank());
    long bytes = request.workspaceBytes().applyAsLong(ranks.size());
    LocalPeers localPeers =
        ranks.size() == 1
            ? ThreadPeers.create(ranks, bytes).getFirst()
            : ProcessPeers.join(
                request.rank(),
                ranks,
                rendezvous::takeSockets,
                bytes,
                request.parentProgress(),
                missing -> request.deadline().check(missing, () -> "", true));
    Peers peers = new Peers(request.rank(), layout, localPeers, remotePeers);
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
    for (long sinceNanos = MonotonicClock.nanoTime(); ; ) {
      sinceNanos = rendezvous.poll() ? MonotonicClock.nanoTime() : sinceNanos;
      if (client != null && rendezvous.peerHasConnectedAll()) {
        // The server may have closed before this rank reached it.
        client.dismiss();
      }
      if (client != null && !done.getAsBoolean()) {
        client.poll();
      }
      if (done.getAsBoolean()) {
        return;
      }
      checkDeadline();
      rendezvous.pause(sinceNanos);
    }
  }

  private void checkDeadline() {
    try {
      request.deadline().check(this::missing, this::failureHints, isConnected());
    } catch (JcclTimeoutException e) {
      throw client == null || client.canNameMissing()
          ? e
          : new JcclTimeoutException(List.of(), String.valueOf(e.getMessage()));
    }
  }

  /**
   * Returns whether this rank has made all of its connections, and only waits for the other ranks.
   */
  private boolean isConnected() {
    return remotePeers != null
        && remotePeers.unconnectedPeers().isEmpty()
        && rendezvous.isComplete();
  }

  private List<Integer> missing() {
    if (remotePeers != null && !isConnected()) {
      List<Integer> unconnected = remotePeers.unconnectedPeers();
      return unconnected.isEmpty() ? rendezvous.missing() : unconnected;
    }
    // The server's last report may predate this rank's own contribution, and so may list this rank.
    List<Integer> missingAtServer =
        client == null
            ? List.of()
            : client.missing().stream().filter(rank -> rank != request.rank()).toList();
    return missingAtServer.isEmpty() ? rendezvous.missing() : missingAtServer;
  }

  private String failureHints() {
    if (remotePeers != null) {
      return remotePeers.describePendingAttempts(true);
    }
    boolean isLocalOnly =
        request.handle().serverHost() == BootstrapHandle.ServerHost.NONE_NO_SECRET;
    return client != null
        ? client.failureHint()
        : isLocalOnly
            ? ". Without JCCL_SECRET, only this user's ranks on this machine can join"
            : "";
  }

  /**
   * Tells the other ranks why this rank's init has failed. Returns the exception to throw, which
   * may be an earlier failure of another rank.
   */
  private RuntimeException fail(RuntimeException cause) {
    // This frees a file descriptor, which a rank that has run out needs to reach the server.
    rendezvous.stopListening();
    RuntimeException first = client == null ? cause : client.reportFailure(cause);
    FailureMessage message = FailureMessage.of(first, request.rank());
    rendezvous.sendFailure(message);
    if (remotePeers != null) {
      remotePeers.announceFailure(message);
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
