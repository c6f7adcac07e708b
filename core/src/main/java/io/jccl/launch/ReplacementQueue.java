package io.jccl.launch;

import io.jccl.JcclTimeoutException;
import io.jccl.net.Secret;
import io.jccl.os.Errors;
import io.jccl.os.HostInfo;
import io.jccl.os.UnixSocket;
import io.jccl.settings.Settings;
import io.jccl.wait.Polling;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;

/**
 * Where the replacements of {@code jccl run --restart} wait to be admitted.
 *
 * <p>A replacement listens at the seat of the rank that it replaces. The survivors' rank 0, the
 * host, calls at every seat whenever the program is ready for newcomers, and gets an {@link
 * ReplacementConnection} for each that answers. So the survivors keep nothing between visits, any
 * of them can be the next host, and a replacement that is still starting holds nobody up.
 */
public final class ReplacementQueue {
  /** A replacement that is stopped keeps one call waiting. Later ones then pass it by at once. */
  private static final int BACKLOG = 0;

  private final Secret secret;
  private final int seats;

  public ReplacementQueue(String job, String jobSecret, int seats) {
    this.secret = Secret.of(jobSecret).derive("lobby " + job);
    this.seats = seats;
  }

  /** The lobby of this process's job, if that is one of {@code jccl run}. */
  public static Optional<ReplacementQueue> of(Settings settings) {
    Optional<String> job = settings.find(Settings.JOB);
    Optional<String> secret = settings.find(Settings.SECRET);
    Optional<Integer> size = settings.find(Settings.SIZE);
    return HostInfo.IS_LINUX && job.isPresent() && secret.isPresent() && size.isPresent()
        ? Optional.of(new ReplacementQueue(job.get(), secret.get(), size.get()))
        : Optional.empty();
  }

  /** Rung by survivors who have gone on without some rank. */
  public LauncherSignal goingOn() {
    return new LauncherSignal(secret.name("going on"));
  }

  /** Rung by the job's replacement of this number, once it is a member. */
  public LauncherSignal admitted(int replacement) {
    return new LauncherSignal(secret.name("admitted " + replacement));
  }

  /** The host's ends of the escorts of up to {@code most} replacements that are waiting now. */
  public List<ReplacementConnection> collect(int most) {
    List<ReplacementConnection> connections = new ArrayList<>();
    try {
      for (int seat = 0; seat < seats && connections.size() < most; seat++) {
        UnixSocket socket = UnixSocket.connect(name(seat));
        ReplacementConnection connection =
            socket == null ? null : ReplacementConnection.offer(socket, secret);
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

  /** Waits at a seat for a host, until the {@code deadline} of {@link System#nanoTime}. */
  public ReplacementConnection await(int seat, long deadline) {
    try (UnixSocket listener = UnixSocket.listen(name(seat), BACKLOG)) {
      if (listener == null) {
        throw Errors.usage("another process is already waiting to replace rank " + seat);
      }
      for (long start = System.nanoTime(); ; ) {
        checkPatience(seat, deadline);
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

  private static void checkPatience(int seat, long deadline) {
    if (Thread.currentThread().isInterrupted()) {
      throw Errors.interrupted();
    }
    if (System.nanoTime() - deadline > 0) {
      throw new JcclTimeoutException(
          List.of(),
          "nobody has admitted this replacement for rank %d; the survivors must call"
                  .formatted(seat)
              + " admitReplacements within JCCL_TIMEOUT");
    }
  }

  private String name(int seat) {
    return secret.name("seat " + seat);
  }
}
