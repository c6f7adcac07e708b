package io.jccl.bootstrap;

import static java.util.concurrent.TimeUnit.NANOSECONDS;

import io.jccl.JcclException;
import io.jccl.net.BootstrapHandle;
import io.jccl.net.Connection;
import io.jccl.net.FailureMessage;
import io.jccl.net.Frame;
import io.jccl.net.Frame.Kind;
import io.jccl.net.Hello;
import io.jccl.net.Secret;
import io.jccl.net.SelectorLoop;
import io.jccl.os.Errors;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.SortedMap;
import java.util.TreeMap;
import java.util.concurrent.CountDownLatch;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * One communicator's ranks at the {@link BootstrapServer}. In each of {@link #ROUNDS} rounds, every
 * rank hands in a card and gets all ranks' cards. If one gives up or goes, all are told why. Only
 * the root's thread calls this.
 */
final class BootstrapSession {
  static final int ROUNDS = 3;

  /** How many of the missing ranks are named. */
  static final int MOST_NAMED = 32;

  /** How long a failure is kept for ranks that come late. */
  private static final long MEMORY_NANOS = 60_000_000_000L;

  /** How soon members hear that fewer are missing, and how often they hear anything. */
  private static final long NEWS_NANOS = 50_000_000;

  private static final long PULSE_NANOS = 250_000_000;

  private final Secret secret;
  private final SelectorLoop loop;
  private final List<Connection> connections = new ArrayList<>();
  private final SortedMap<Integer, Connection> members = new TreeMap<>();
  private final SortedMap<Integer, Frame> cards = new TreeMap<>();
  private final Map<Integer, String> names = new HashMap<>();
  private final BitSet told = new BitSet();
  private final CountDownLatch end = new CountDownLatch(1);
  private @Nullable Hello first;
  private @Nullable BootstrapClientInfo host;
  private @Nullable FailureMessage failure;
  private long failedAt;
  private long reportedAt;
  private boolean changed;
  private int round;

  BootstrapSession(Secret secret, SelectorLoop loop) {
    this.secret = secret;
    this.loop = loop;
  }

  /** Null once the meeting is over: whoever calls then is of the next one with the same id. */
  @Nullable Secret secret() {
    return round < ROUNDS ? secret : null;
  }

  void admit(Hello hello, Connection connection) {
    try {
      connection.watch(loop.selector, () -> read(hello, connection));
      connections.add(connection);
    } catch (IOException e) {
      connection.close();
    }
  }

  private void read(Hello hello, Connection connection) {
    try {
      connection.flush();
      for (Frame frame; (frame = connection.next()) != null; ) {
        obey(hello, connection, frame);
      }
    } catch (IOException e) {
      connection.close();
      connections.remove(connection);
      if (members.remove(hello.rank(), connection) && round < ROUNDS) {
        int rank = hello.rank();
        String name = names.getOrDefault(rank, "rank " + rank);
        told.set(rank); // nobody is to stay for its sake
        fail(FailureMessage.of(Errors.diedDuringInit(rank, name, missing()), rank));
      }
    }
  }

  private void obey(Hello hello, Connection connection, Frame frame) throws IOException {
    if (failure == null && round < ROUNDS && !connection.equals(members.get(hello.rank()))) {
      enrol(hello, connection);
    }
    if (failure != null) {
      tell(hello.rank(), connection);
    } else if (round == ROUNDS || frame.kind() == Kind.DISMISSED) {
      dismiss();
    } else if (frame.kind() == Kind.FAILURE) {
      fail(FailureMessage.readFrom(frame.fields()));
    } else if (frame.kind() == Kind.CARD) {
      collect(hello, frame);
    } else if (frame.kind() == Kind.VISITOR) {
      welcome(BootstrapClientInfo.readFrom(frame.fields()), connection);
    } else {
      throw frame.unexpected();
    }
  }

  private void enrol(Hello hello, Connection connection) throws IOException {
    if (hello.rank() < 0
        || hello.rank() >= hello.size()
        || hello.size() > BootstrapHandle.MOST_RANKS) {
      throw new IOException("no such rank");
    }
    try {
      Hello root = new Hello("", BootstrapHandle.ROOT, hello.size(), 0);
      (first == null ? root : first).checkAgainst(hello);
      if (members.putIfAbsent(hello.rank(), connection) != null) {
        throw Errors.claimedTwice(hello.rank());
      }
      first = first == null ? hello : first;
    } catch (JcclException e) {
      fail(FailureMessage.of(e, hello.rank()));
    }
  }

  /** Members must know where the root runs before it is too late to ask. */
  private void welcome(BootstrapClientInfo clientInfo, Connection connection) {
    names.put(clientInfo.rank(), clientInfo.name());
    if (host != null) {
      connection.post(new Frame(Kind.VISITOR, host));
    } else if (clientInfo.hosts()) {
      host = clientInfo;
      members.values().forEach(member -> member.post(new Frame(Kind.VISITOR, clientInfo)));
    }
  }

  private void collect(Hello hello, Frame card) {
    cards.put(hello.rank(), card);
    changed = true;
    if (cards.size() == hello.size()) {
      ByteArrayOutputStream all = new ByteArrayOutputStream();
      cards.values().forEach(each -> all.writeBytes(each.encoded()));
      byte[] roster = all.toByteArray();
      members.values().forEach(member -> member.send(roster));
      cards.clear();
      round++;
    }
  }

  /** Fails a meeting that is under way, because the root has no descriptor for another member. */
  void lack(JcclException shortage) {
    if (failure == null && first != null && members.size() < first.size() && round == 0) {
      fail(
          new FailureMessage(
              FailureMessage.Sort.RANK_FAILED,
              host == null ? List.of() : List.of(host.rank()),
              "the process at which the ranks meet " + shortage.getMessage()));
    }
  }

  private void fail(FailureMessage why) {
    failure = why;
    failedAt = System.nanoTime();
    members.forEach(this::tell);
    members.clear();
    cards.clear();
    if (why.sort() == FailureMessage.Sort.TIMEOUT) { // the ranks may try again
      failure = null;
      first = null;
      host = null;
      round = 0;
      told.clear();
    }
  }

  private void tell(int rank, Connection connection) {
    if (failure != null) {
      connection.post(new Frame(Kind.FAILURE, failure));
      told.set(Math.clamp(rank, 0, BootstrapHandle.MOST_RANKS));
    }
  }

  /** Ends a meeting that is no longer needed. One that has failed stays for its last ranks. */
  void dismiss() {
    if (failure == null) {
      connections.forEach(connection -> connection.post(new Frame(Kind.DISMISSED)));
      round = ROUNDS;
    }
  }

  boolean isBusy() {
    return first != null || failure != null;
  }

  /** Does what is due. Returns true once all is said, with the connections closed. */
  boolean tick() {
    long now = System.nanoTime();
    boolean isDue = !members.isEmpty() && now - reportedAt > (changed ? NEWS_NANOS : PULSE_NANOS);
    if (isDue && failure == null && round < ROUNDS) {
      changed = false;
      reportedAt = now;
      List<Integer> missing = missing();
      Frame frame = new Frame(Kind.MISSING, out -> out.writeChars(asChars(missing)));
      members.values().forEach(member -> member.post(frame));
    }
    boolean over =
        failure == null
            ? round == ROUNDS
            : told.cardinality() >= size() || now - failedAt > MEMORY_NANOS;
    if (!over || !connections.stream().allMatch(Connection::flush)) {
      return false;
    }
    connections.forEach(Connection::close);
    end.countDown();
    return true;
  }

  void awaitEnd(long nanos) {
    try {
      boolean _ = end.await(nanos, NANOSECONDS);
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    }
  }

  private int size() {
    return first == null ? BootstrapHandle.MOST_RANKS : first.size();
  }

  private List<Integer> missing() {
    return IntStream.range(0, size())
        .filter(rank -> !cards.containsKey(rank))
        .limit(MOST_NAMED)
        .boxed()
        .toList();
  }

  private static String asChars(List<Integer> ranks) {
    StringBuilder chars = new StringBuilder();
    ranks.forEach(rank -> chars.append((char) (int) rank));
    return chars.toString();
  }
}
