package io.jccl.cli.doctor;

import io.jccl.Buffer;
import io.jccl.Communicator;
import io.jccl.DataType;

/**
 * Measures one direction of a link. The sender announces a message size and a number of round
 * trips, and the receiver answers each message with a short reply. The fastest round trip counts,
 * because interference can only add time.
 */
final class LinkTimer {
  private static final int REPLY_BYTES = 8;
  private static final int MIN_BYTES = 64 << 10;
  private static final int MAX_BYTES = 16 << 20;

  /**
   * Messages stop growing once a round trip takes this long. That is enough to measure the
   * bandwidth, and keeps a slow link from taking much longer to measure than a fast one.
   */
  private static final long TARGET_ROUND_TRIP_NANOS = 10_000_000;

  private static final long PING_NANOS = 10_000_000;

  /**
   * How long the first latency test lasts, so that the JIT can compile the transfer code at both
   * ends.
   */
  private static final long FIRST_PING_NANOS = 300_000_000;

  record Timing(double latencyMicros, double gigabytesPerSecond) {}

  private final Communicator comm;
  private final Buffer buffer;
  private final Buffer reply;
  private final int[] request = new int[2];

  /**
   * All ranks must call this constructor together. The buffer is in GPU memory if the communicator
   * has a GPU.
   */
  LinkTimer(Communicator comm) {
    this.comm = comm;
    buffer = comm.allocate(DataType.INT8, MAX_BYTES);
    reply = buffer.slice(0, REPLY_BYTES);
  }

  /**
   * Measures the link to a peer, which must be in {@link #serve}.
   *
   * @param cold whether either end has not yet used a link of this kind
   */
  Timing time(int peer, boolean cold) {
    long ping = minRoundTripNanos(peer, REPLY_BYTES, 2); // This also connects the link.
    long deadline = System.nanoTime() + (cold ? FIRST_PING_NANOS : PING_NANOS);
    do {
      ping = Math.min(ping, minRoundTripNanos(peer, REPLY_BYTES, 16));
    } while (System.nanoTime() - deadline < 0);
    int bytes = MIN_BYTES;
    while (bytes < MAX_BYTES
        && minRoundTripNanos(peer, bytes, 2) < Math.max(TARGET_ROUND_TRIP_NANOS, 10 * ping)) {
      bytes *= 4;
    }
    long trip = minRoundTripNanos(peer, bytes, 5);
    sendRequest(peer, 0, 0);
    return new Timing(ping / 2e3, (double) bytes / trip);
  }

  /** Replies to a peer's messages until its call to {@link #time} is finished. */
  void serve(int peer) {
    do {
      comm.recv(Buffer.of(request), peer);
      Buffer payload = buffer.slice(0, request[0]);
      for (int trip = 0; trip < request[1]; trip++) {
        comm.recv(payload, peer);
        comm.send(reply, peer);
      }
    } while (request[1] > 0);
  }

  private long minRoundTripNanos(int peer, int bytes, int trips) {
    sendRequest(peer, bytes, trips);
    Buffer payload = buffer.slice(0, bytes);
    long minNanos = Long.MAX_VALUE;
    for (int trip = 0; trip < trips; trip++) {
      long start = System.nanoTime();
      comm.send(payload, peer);
      comm.recv(reply, peer);
      minNanos = Math.min(minNanos, System.nanoTime() - start);
    }
    return Math.max(1, minNanos);
  }

  private void sendRequest(int peer, int bytes, int trips) {
    request[0] = bytes;
    request[1] = trips;
    comm.send(Buffer.of(request), peer);
  }
}
