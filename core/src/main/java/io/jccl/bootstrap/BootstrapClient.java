package io.jccl.bootstrap;

import io.jccl.JcclException;
import io.jccl.RankFailedException;
import io.jccl.net.AuthenticatingListener;
import io.jccl.net.BootstrapHandle;
import io.jccl.net.BootstrapHandle.ServerHost;
import io.jccl.net.Connection;
import io.jccl.net.Connector;
import io.jccl.net.FailureMessage;
import io.jccl.net.Frame;
import io.jccl.net.Frame.FrameKind;
import io.jccl.net.Handshake.WrongSecretException;
import io.jccl.net.Hello;
import io.jccl.os.Errors;
import io.jccl.settings.Settings;
import io.jccl.wait.MonotonicClock;
import io.jccl.wait.Polling;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * One rank's non-blocking connection to the {@link BootstrapServer}. If the rank is to host the
 * server, the client also opens it.
 */
public final class BootstrapClient implements AutoCloseable {
  private static final Connector.RetryPolicy RETRY_FOREVER =
      new Connector.RetryPolicy(Long.MAX_VALUE, 5, 250, true);

  /** How long a failing rank waits for the server to acknowledge its failure. */
  private static final long FAILURE_ACK_NANOS = 1_000_000_000;

  /** A server that has sent nothing for this long is stopped, unreachable or not running. */
  private static final long SILENCE_NANOS = 1_000_000_000;

  private static final String SAME_JOB = "; all ranks need the same JCCL_JOB and JCCL_SECRET";

  private final BootstrapHandle handle;
  private final Hello self;
  private final BootstrapClientInfo clientInfo;
  private final @Nullable BootstrapServer server;
  private final Connector connector;
  private final List<Frame> contributions = new ArrayList<>();
  private @Nullable Connection connection;
  private @Nullable Frame outgoing;
  private boolean isSent;
  private boolean hasReceived;
  private @Nullable JcclException failure;
  private @Nullable BootstrapClientInfo serverHost;
  private long lastReceivedNanos = MonotonicClock.nanoTime();
  private List<Integer> missing = List.of();
  private boolean dismissed;
  private int rounds;

  public BootstrapClient(BootstrapHandle handle, int rank, int size, Settings settings) {
    this.handle = handle;
    self = new Hello(handle.listenerName(BootstrapHandle.SERVER_RANK), rank, size, 0);
    boolean atRankZero = handle.serverHost() == ServerHost.RANK_ZERO;
    List<InetSocketAddress> routes =
        atRankZero
            ? AuthenticatingListener.restrictToLoopback(handle.addresses(), settings)
            : handle.addresses();
    server = atRankZero && rank == 0 ? BootstrapServer.open(handle, routes, settings) : null;
    clientInfo =
        BootstrapClientInfo.ofThisProcess(rank, server != null || BootstrapServer.servesId(handle));
    serverHost =
        atRankZero
            ? new BootstrapClientInfo(0, "rank 0", true)
            : clientInfo.runsServer() ? clientInfo : null;
    connector =
        new Connector(
            server == null ? routes : server.routes(), handle.secret(), self, RETRY_FOREVER, null);
  }

  /**
   * Ends the session of a handle whose ranks have finished their bootstrap, if its server runs in
   * this process.
   */
  public static void endSession(BootstrapHandle handle) {
    if (handle.serverHost() == ServerHost.CREATOR) {
      BootstrapServer.dismissId(handle, BootstrapServer.LINGER_NANOS);
    }
  }

  /** Starts a round with this rank's contribution. */
  public void contribute(Frame.Body contribution) {
    contributions.clear();
    enqueue(new Frame(FrameKind.PEER_INFO, contribution));
  }

  /** Returns whether the latest round is complete. */
  public boolean isComplete() {
    return contributions.size() == self.size();
  }

  /** Returns each rank's contribution to the latest round. */
  public List<Frame> contributions() {
    return List.copyOf(contributions);
  }

  /**
   * Sends and receives as much as possible without blocking. Throws if the bootstrap has failed.
   */
  public void poll() {
    try {
      exchangeFrames();
    } catch (WrongSecretException e) {
      failure =
          Errors.usage(
              "rank %d has another secret than the job at %s; give all ranks the same JCCL_SECRET, or one home folder"
                  .formatted(self.rank(), Connector.name(connector.route())));
    } catch (IOException e) {
      String gone =
          describeServerHost() + ", which runs the bootstrap server, has gone during init";
      failure = Errors.withCause(new RankFailedException(serverHostRank(), gone), e);
    }
    if (failure != null) {
      throw failure;
    }
  }

  private void enqueue(Frame frame) {
    outgoing = frame;
    isSent = false;
  }

  private void exchangeFrames() throws IOException {
    if (isOver() || failure != null) {
      return;
    }
    Connection current = connection != null ? connection : connect();
    if (current == null) {
      return;
    }
    if (outgoing != null && !isSent) {
      current.post(outgoing);
      isSent = true;
    }
    Hello serverHello = connector.listenerHello();
    self.checkAgainst(new Hello("", serverHello.rank(), self.size(), 0, serverHello.version()));
    try {
      receiveFrames(current);
    } catch (IOException e) {
      if (hasReceived) {
        throw e;
      }
      // A server whose session has just ended closes late connections. That is not a death, so the
      // client connects again.
      current.close();
      connector.close();
      connection = null;
      isSent = false;
    }
  }

  private void receiveFrames(Connection current) throws IOException {
    current.flush();
    for (Frame frame; !dismissed && failure == null && (frame = current.next()) != null; ) {
      hasReceived = true;
      lastReceivedNanos = MonotonicClock.nanoTime();
      switch (frame.kind()) {
        case CLIENT_INFO -> serverHost = BootstrapClientInfo.readFrom(frame.fields());
        case PEER_INFO -> contributions.add(frame);
        case MISSING ->
            missing = ByteBuffer.wrap(frame.body()).asCharBuffer().chars().boxed().toList();
        case DISMISSED -> dismissed = true;
        case FAILURE -> failure = FailureMessage.readFrom(frame.fields()).exception();
        default -> throw frame.unexpected();
      }
      if (frame.kind() == FrameKind.PEER_INFO && isComplete()) {
        rounds++;
        return;
      }
    }
  }

  private @Nullable Connection connect() throws IOException {
    connection = connector.poll();
    if (connection != null) {
      connection.post(new Frame(FrameKind.CLIENT_INFO, clientInfo));
    }
    return connection;
  }

  private boolean isOver() {
    return dismissed || rounds == BootstrapSession.ROUNDS;
  }

  private boolean isSilent() {
    return !isOver() && MonotonicClock.nanoTime() - lastReceivedNanos > SILENCE_NANOS;
  }

  /**
   * Returns the rank whose process runs the server. The list is empty if the id's creator is not a
   * rank, or has not identified itself yet.
   */
  private List<Integer> serverHostRank() {
    return serverHost == null ? List.of() : List.of(serverHost.rank());
  }

  private String describeServerHost() {
    return serverHost == null ? "the id's creator" : serverHost.name();
  }

  /**
   * Returns the local address from which this rank reached the server. If this rank runs the
   * server, returns the address at which the others reach it.
   */
  public @Nullable InetAddress address() {
    if (server != null) {
      return new InetSocketAddress(handle.addresses().getFirst().getHostString(), 0).getAddress();
    }
    return connection == null ? null : connection.localAddress();
  }

  /**
   * Returns the first few ranks that the server is waiting for. If the server does not answer,
   * returns the rank that runs it.
   */
  public List<Integer> missing() {
    if (isSilent()) {
      // If all ranks are on one machine, the local rendezvous knows better who is missing.
      return handle.isLocal() ? List.of() : serverHostRank();
    }
    return isOver() ? List.of() : missing;
  }

  /**
   * Returns whether the missing ranks can be named, which takes an answer from the server or
   * knowing which rank runs it.
   */
  public boolean canNameMissing() {
    return serverHost != null || isOver() || (connection != null && !isSilent());
  }

  /**
   * Returns text to append to an error message, which says why the server was not reached, or why
   * it rejected a connection. The text may be empty.
   */
  public String failureHint() {
    if (dismissed) {
      return "";
    }
    if (connection == null) {
      String attempts = connector.describeAttempts();
      return ". The bootstrap server could not be reached at "
          + attempts
          + (attempts.contains(Connection.HUNG_UP)
              ? ", which another job may be using" + SAME_JOB
              : "");
    }
    if (isSilent()) {
      return ". The bootstrap server runs in " + describeServerHost() + ", which does not answer";
    }
    String reason = server == null ? null : server.rejectionReason();
    return reason == null ? "" : ". A connection was rejected, since " + reason + SAME_JOB;
  }

  /**
   * Tells the other ranks that this rank's init has failed. Returns the exception to throw, which
   * is another rank's failure if that reached the server first.
   */
  public RuntimeException reportFailure(RuntimeException cause) {
    if (failure != null) {
      return failure;
    }
    FailureMessage own = FailureMessage.of(cause, self.rank());
    enqueue(new Frame(FrameKind.FAILURE, own));
    boolean pointless = connection == null && own.kind() == FailureMessage.FailureKind.TIMEOUT;
    try {
      for (long start = MonotonicClock.nanoTime();
          !pointless
              && !dismissed
              && failure == null
              && MonotonicClock.nanoTime() - start < FAILURE_ACK_NANOS;
          Polling.pause(start)) {
        exchangeFrames();
      }
    } catch (IOException | JcclException e) {
      return cause;
    }
    return failure == null || own.text().equals(failure.getMessage()) ? cause : failure;
  }

  /** Tells the server that all ranks have found each other without it. */
  public void dismiss() {
    if (connection != null && !dismissed) {
      connection.post(new Frame(FrameKind.DISMISSED));
    }
    dismissed = true;
  }

  @Override
  public void close() {
    connector.close();
    if (server != null) {
      server.dismiss(handle, BootstrapServer.LINGER_NANOS);
    }
    if (connection != null) {
      connection.close();
    }
  }
}
