package io.jccl.launch;

import io.jccl.JcclTimeoutException;
import io.jccl.net.Secret;
import io.jccl.os.Errors;
import io.jccl.os.HostInfo;
import io.jccl.os.UnixSocket;
import io.jccl.settings.Settings;
import io.jccl.wait.MonotonicClock;
import io.jccl.wait.Polling;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;

/**
 * Lets the replacement processes of {@code jccl run --restart} wait until they are admitted.
 *
 * <p>A replacement listens on a Unix socket that is named after the rank that it replaces. Whenever
 * the program is ready for joining ranks, the coordinator, which is the survivors' rank 0, tries
 * the socket of every rank. It gets a {@link ReplacementConnection} for each replacement that
 * answers. So the survivors keep no state between admissions, any of them can be the next
 * coordinator, and a replacement that is still starting delays nobody.
 */
public final class ReplacementQueue {
  /**
   * A stopped replacement keeps one connection in its backlog. Later attempts then fail at once and
   * skip it.
   */
  private static final int BACKLOG = 0;

  private final Secret secret;
  private final int jobSize;

  public ReplacementQueue(String job, String jobSecret, int jobSize) {
    this.secret = Secret.of(jobSecret).derive("lobby " + job);
    this.jobSize = jobSize;
  }

  /** Returns the queue of this process's job, if {@code jccl run} started the job. */
  public static Optional<ReplacementQueue> of(Settings settings) {
    Optional<String> job = settings.find(Settings.JOB);
    Optional<String> secret = settings.find(Settings.SECRET);
    Optional<Integer> size = settings.find(Settings.SIZE);
    return HostInfo.IS_LINUX && job.isPresent() && secret.isPresent() && size.isPresent()
        ? Optional.of(new ReplacementQueue(job.get(), secret.get(), size.get()))
        : Optional.empty();
  }

  /** Returns the signal that the survivors send when they have continued without some rank. */
  public LauncherSignal continuedSignal() {
    return new LauncherSignal(secret.name("going on"));
  }

  /**
   * Returns the signal that the job's replacement with this number sends once it has been admitted.
   */
  public LauncherSignal admittedSignal(int replacement) {
    return new LauncherSignal(secret.name("admitted " + replacement));
  }

  /**
   * Connects to at most {@code max} replacements that are waiting now, and returns the
   * coordinator's ends of the connections.
   */
  public List<ReplacementConnection> collect(int max) {
    List<ReplacementConnection> connections = new ArrayList<>();
    try {
      for (int rank = 0; rank < jobSize && connections.size() < max; rank++) {
        UnixSocket socket = UnixSocket.connect(socketName(rank));
        ReplacementConnection connection =
            socket == null ? null : ReplacementConnection.connect(socket, secret);
        if (connection != null) {
          connections.add(connection);
        }
      }
      return connections;
    } catch (RuntimeException e) {
      connections.forEach(ReplacementConnection::close);
      throw e;
    }
  }

  /**
   * Waits as the replacement for a rank until a coordinator connects. The deadline is a value of
   * {@link MonotonicClock#nanoTime}.
   */
  public ReplacementConnection await(int rank, long deadlineNanos) {
    try (UnixSocket listener = UnixSocket.listen(socketName(rank), BACKLOG)) {
      if (listener == null) {
        throw Errors.usage("another process is already waiting to replace rank " + rank);
      }
      for (long start = MonotonicClock.nanoTime(); ; ) {
        checkDeadline(rank, deadlineNanos);
        UnixSocket socket = listener.accept();
        ReplacementConnection connection =
            socket == null ? null : ReplacementConnection.accept(socket, secret);
        if (connection != null) {
          return connection;
        }
        Polling.pause(start, millis -> UnixSocket.awaitReadable(List.of(listener), millis));
      }
    }
  }

  private static void checkDeadline(int rank, long deadlineNanos) {
    if (Thread.currentThread().isInterrupted()) {
      throw Errors.interrupted();
    }
    if (MonotonicClock.nanoTime() - deadlineNanos > 0) {
      throw new JcclTimeoutException(
          List.of(),
          "nobody has admitted this replacement for rank %d; the survivors must call"
                  .formatted(rank)
              + " admitReplacements within JCCL_TIMEOUT");
    }
  }

  private String socketName(int rank) {
    return secret.name("seat " + rank);
  }
}
