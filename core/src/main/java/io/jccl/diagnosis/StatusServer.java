package io.jccl.diagnosis;

import static java.util.concurrent.TimeUnit.MILLISECONDS;

import io.jccl.health.StallReporter;
import io.jccl.os.HostInfo;
import io.jccl.os.UnixSocket;
import io.jccl.trace.Log;
import io.jccl.wait.Threads;
import java.io.IOException;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import org.jspecify.annotations.Nullable;

/**
 * Answers {@code jccl status} on its own thread, using the {@link StatusProtocol}. A process has
 * one server, from the start of its first communicator until its last one closes.
 */
public final class StatusServer {
  /**
   * The delay before the socket is opened. For a job of threads, opening it is the first native
   * call, whose cost must not be part of init.
   */
  private static final long OPEN_DELAY_MILLIS = 250;

  private static final long RETRY_MILLIS = 1000;
  private static final int MAX_CLIENTS = 64;
  private static final int IDLE_MILLIS = 60_000;

  /** The registered ranks. The class's lock guards this set and {@link #current}. */
  private static final Set<StatusRegistration> REGISTRATIONS = new LinkedHashSet<>();

  private static @Nullable StatusServer current;

  private final Thread thread = Threads.daemon("jccl-status", this::serve);
  private final CountDownLatch closing = new CountDownLatch(1);
  private @Nullable UnixSocket listener; // guarded by this

  /** A rank's registration with the server, which lasts until it is closed. */
  public static final class StatusRegistration implements AutoCloseable {
    private final String communicator;
    private final StallReporter stallReporter;

    private StatusRegistration(String communicator, StallReporter stallReporter) {
      this.communicator = communicator;
      this.stallReporter = stallReporter;
    }

    private StatusResponse response() {
      return StatusResponse.of(communicator, stallReporter.pollAllRanks());
    }

    @Override
    public void close() {
      StatusServer unneeded = remove(this);
      if (unneeded != null) {
        unneeded.close();
      }
    }
  }

  private StatusServer() {}

  public static synchronized StatusRegistration register(
      String communicator, StallReporter stallReporter) {
    if (current == null && HostInfo.IS_LINUX) {
      StatusServer server = new StatusServer();
      server.thread.start();
      current = server;
    }
    StatusRegistration registration = new StatusRegistration(communicator, stallReporter);
    REGISTRATIONS.add(registration);
    return registration;
  }

  /** Unregisters a rank. Returns the server if no rank is left, so that the caller closes it. */
  private static synchronized @Nullable StatusServer remove(StatusRegistration registration) {
    REGISTRATIONS.remove(registration);
    StatusServer unneeded = REGISTRATIONS.isEmpty() ? current : null;
    if (unneeded != null) {
      current = null;
    }
    return unneeded;
  }

  /** Returns one registered rank for each communicator. */
  private static synchronized List<StatusRegistration> onePerCommunicator() {
    Map<String, StatusRegistration> byName = new LinkedHashMap<>();
    REGISTRATIONS.forEach(
        registration -> byName.putIfAbsent(registration.communicator, registration));
    return List.copyOf(byName.values());
  }

  private void serve() {
    try {
      // The loop retries, because a failure such as a lack of file descriptors may be temporary.
      for (long pause = OPEN_DELAY_MILLIS;
          !closing.await(pause, MILLISECONDS);
          pause = RETRY_MILLIS) {
        listen();
      }
    } catch (InterruptedException e) {
      warn(e);
    } finally {
      closeListener();
    }
  }

  private void listen() {
    try {
      UnixSocket socket = open();
      while (socket != null && closing.getCount() > 0) {
        UnixSocket.awaitReadable(List.of(socket), IDLE_MILLIS);
        if (closing.getCount() > 0) {
          answerClients(socket);
        }
      }
    } catch (IOException | RuntimeException e) {
      warn(e);
    }
  }

  private void warn(Exception e) {
    if (closing.getCount() > 0) {
      Log.warnUserOnce("jccl status cannot reach this process: " + e.getMessage());
    }
  }

  private synchronized @Nullable UnixSocket open() {
    if (listener == null) {
      listener = UnixSocket.listen(StatusProtocol.newSocketName(), MAX_CLIENTS);
    }
    return listener;
  }

  private synchronized void closeListener() {
    if (listener != null) {
      listener.close();
      listener = null;
    }
  }

  /** Accepts the waiting clients, and sends the same answer to all that belong to this user. */
  private static void answerClients(UnixSocket listener) throws IOException {
    List<UnixSocket> clients = new ArrayList<>();
    try {
      UnixSocket next;
      while (clients.size() < MAX_CLIENTS && (next = listener.accept()) != null) {
        clients.add(next);
      }
      List<UnixSocket> sameUser = clients.stream().filter(UnixSocket::isOfThisUser).toList();
      if (!sameUser.isEmpty()) {
        StatusProtocol.answer(sameUser, pollAllCommunicators());
      }
    } finally {
      clients.forEach(UnixSocket::close);
    }
  }

  /**
   * Polls all communicators in parallel, since each poll waits a second for a rank that is stopped.
   */
  private static List<StatusResponse> pollAllCommunicators() {
    List<StatusRegistration> polled = onePerCommunicator();
    return Threads.runInParallel(
            polled.size(), _ -> "jccl-status-poll", i -> polled.get(i).response())
        .stream()
        .map(CompletableFuture::join)
        .filter(response -> !response.ranks().isEmpty())
        .toList();
  }

  private void close() {
    closing.countDown();
    synchronized (this) {
      if (listener != null) {
        listener.shutDown();
      }
    }
    Threads.join(thread);
  }
}
