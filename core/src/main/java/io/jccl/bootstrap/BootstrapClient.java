package io.jccl.bootstrap;

import io.jccl.JcclException;
import io.jccl.RankFailedException;
import io.jccl.net.AuthenticatingListener;
import io.jccl.net.BootstrapHandle;
import io.jccl.net.BootstrapHandle.Host;
import io.jccl.net.Connection;
import io.jccl.net.Dialer;
import io.jccl.net.FailureMessage;
import io.jccl.net.Frame;
import io.jccl.net.Frame.Kind;
import io.jccl.net.Handshake.WrongSecretException;
import io.jccl.net.Hello;
import io.jccl.os.Errors;
import io.jccl.settings.Settings;
import io.jccl.wait.Polling;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * A rank's stay at the {@link BootstrapServer}, which it opens itself if it is the host. Polled.
 */
public final class BootstrapClient implements AutoCloseable {
  private static final Dialer.Retries FOR_EVER = new Dialer.Retries(Long.MAX_VALUE, 5, 250, true);

  /** How long a rank that gives up waits for the root to hear of it. */
  private static final long FAREWELL_NANOS = 1_000_000_000;

  /** A root that has said nothing for so long is stopped, cut off or not there. */
  private static final long SILENCE_NANOS = 1_000_000_000;

  private static final String SAME_JOB = "; all ranks need the same JCCL_JOB and JCCL_SECRET";

  private final BootstrapHandle handle;
  private final Hello self;
  private final BootstrapClientInfo clientInfo;
  private final @Nullable BootstrapServer server;
  private final Dialer dialer;
  private final List<Frame> cards = new ArrayList<>();
  private @Nullable Connection connection;
  private @Nullable Frame latest;
  private boolean isSent;
  private boolean hasHeard;
  private @Nullable JcclException verdict;
  private @Nullable BootstrapClientInfo host;
  private long heardAt = System.nanoTime();
  private List<Integer> missing = List.of();
  private boolean dismissed;
  private int rounds;

  public BootstrapClient(BootstrapHandle handle, int rank, int size, Settings settings) {
    this.handle = handle;
    self = new Hello(handle.door(BootstrapHandle.ROOT), rank, size, 0);
    boolean atRankZero = handle.host() == Host.RANK_ZERO;
    List<InetSocketAddress> routes =
        atRankZero
            ? AuthenticatingListener.confine(handle.addresses(), settings)
            : handle.addresses();
    server = atRankZero && rank == 0 ? BootstrapServer.open(handle, routes, settings) : null;
    clientInfo = BootstrapClientInfo.here(rank, server != null || BootstrapServer.servesId(handle));
    host =
        atRankZero
            ? new BootstrapClientInfo(0, "rank 0", true)
            : clientInfo.hosts() ? clientInfo : null;
    dialer =
        new Dialer(
            server == null ? routes : server.routes(), handle.secret(), self, FOR_EVER, null);
  }

  /** Ends the root's service for an invitation whose ranks have met, if it runs in this process. */
  public static void forget(BootstrapHandle handle) {
    if (handle.host() == Host.CREATOR) {
      BootstrapServer.dismissId(handle, BootstrapServer.LINGER_NANOS);
    }
  }

  /** Opens a round. */
  public void handIn(Frame.Body card) {
    cards.clear();
    say(new Frame(Kind.CARD, card));
  }

  /** Whether the round that was opened last is over. */
  public boolean isComplete() {
    return cards.size() == self.size();
  }

  /** What each rank handed in. */
  public List<Frame> cards() {
    return List.copyOf(cards);
  }

  /** Goes as far as it can without waiting. Throws if the meeting has failed. */
  public void poll() {
    try {
      converse();
    } catch (WrongSecretException e) {
      verdict =
          Errors.usage(
              "rank %d has another secret than the job at %s; give all ranks the same JCCL_SECRET, or one home folder"
                  .formatted(self.rank(), Dialer.name(dialer.route())));
    } catch (IOException e) {
      String gone = hostName() + ", where the ranks meet, has gone during init";
      verdict = Errors.withCause(new RankFailedException(hostRank(), gone), e);
    }
    if (verdict != null) {
      throw verdict;
    }
  }

  private void say(Frame frame) {
    latest = frame;
    isSent = false;
  }

  private void converse() throws IOException {
    if (isOver() || verdict != null) {
      return;
    }
    Connection open = connection != null ? connection : connect();
    if (open == null) {
      return;
    }
    if (latest != null && !isSent) {
      open.post(latest);
      isSent = true;
    }
    Hello listener = dialer.listener();
    self.checkAgainst(new Hello("", listener.rank(), self.size(), 0, listener.version()));
    try {
      listen(open);
    } catch (IOException e) {
      if (hasHeard) {
        throw e;
      }
      // A root that has just been dismissed hangs up on late callers, and is no death.
      open.close();
      dialer.close();
      connection = null;
      isSent = false;
    }
  }

  private void listen(Connection open) throws IOException {
    open.flush();
    for (Frame frame; !dismissed && verdict == null && (frame = open.next()) != null; ) {
      hasHeard = true;
      heardAt = System.nanoTime();
      switch (frame.kind()) {
        case VISITOR -> host = BootstrapClientInfo.readFrom(frame.fields());
        case CARD -> cards.add(frame);
        case MISSING ->
            missing = ByteBuffer.wrap(frame.body()).asCharBuffer().chars().boxed().toList();
        case DISMISSED -> dismissed = true;
        case FAILURE -> verdict = FailureMessage.readFrom(frame.fields()).exception();
        default -> throw frame.unexpected();
      }
      if (frame.kind() == Kind.CARD && isComplete()) {
        rounds++;
        return;
      }
    }
  }

  private @Nullable Connection connect() throws IOException {
    connection = dialer.poll();
    if (connection != null) {
      connection.post(new Frame(Kind.VISITOR, clientInfo));
    }
    return connection;
  }

  private boolean isOver() {
    return dismissed || rounds == BootstrapSession.ROUNDS;
  }

  private boolean isSilent() {
    return !isOver() && System.nanoTime() - heardAt > SILENCE_NANOS;
  }

  /** The rank in whose process the root runs. An id's creator may be none, or not have said so. */
  private List<Integer> hostRank() {
    return host == null ? List.of() : List.of(host.rank());
  }

  private String hostName() {
    return host == null ? "the id's creator" : host.name();
  }

  /** The address by which this rank reached the root, or by which the others did if it is here. */
  public @Nullable InetAddress address() {
    if (server != null) {
      return new InetSocketAddress(handle.addresses().getFirst().getHostString(), 0).getAddress();
    }
    return connection == null ? null : connection.localAddress();
  }

  /** The first of the ranks that the root is waiting for, or its own if it does not answer. */
  public List<Integer> missing() {
    if (isSilent()) {
      return handle.isLocal() ? List.of() : hostRank(); // neighbours know better
    }
    return isOver() ? List.of() : missing;
  }

  /** Without the root or the rank that runs it, there is no telling who has come. */
  public boolean canNameMissing() {
    return host != null || isOver() || (connection != null && !isSilent());
  }

  /** Why the root has not been reached, or whom it has turned away, as the end of a message. */
  public String obstacle() {
    if (dismissed) {
      return "";
    }
    if (connection == null) {
      String account = dialer.account();
      return ". The ranks could not meet at "
          + account
          + (account.contains(Connection.HUNG_UP)
              ? ", where another job may be meeting" + SAME_JOB
              : "");
    }
    if (isSilent()) {
      return ". The ranks meet at " + hostName() + ", which does not answer";
    }
    String why = server == null ? null : server.turnedAway();
    return why == null ? "" : ". A caller was turned away, since " + why + SAME_JOB;
  }

  /**
   * Tells the others that this rank gives up. Returns what to throw: theirs, if they were first.
   */
  public RuntimeException giveUp(RuntimeException cause) {
    if (verdict != null) {
      return verdict;
    }
    FailureMessage own = FailureMessage.of(cause, self.rank());
    say(new Frame(Kind.FAILURE, own));
    boolean pointless = connection == null && own.sort() == FailureMessage.Sort.TIMEOUT;
    try {
      for (long start = System.nanoTime();
          !pointless && !dismissed && verdict == null && System.nanoTime() - start < FAREWELL_NANOS;
          Polling.pause(start)) {
        converse();
      }
    } catch (IOException | JcclException e) {
      return cause;
    }
    return verdict == null || own.text().equals(verdict.getMessage()) ? cause : verdict;
  }

  /** Tells the root that all ranks have met without it. */
  public void dismiss() {
    if (connection != null && !dismissed) {
      connection.post(new Frame(Kind.DISMISSED));
    }
    dismissed = true;
  }

  @Override
  public void close() {
    dialer.close();
    if (server != null) {
      server.dismiss(handle, BootstrapServer.LINGER_NANOS);
    }
    if (connection != null) {
      connection.close();
    }
  }
}
