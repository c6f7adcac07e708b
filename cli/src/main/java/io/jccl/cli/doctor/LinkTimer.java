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
  private static final int ANSWER_BYTES = 8;
  private static final int FEWEST_BYTES = 64 << 10;
  private static final int MOST_BYTES = 16 << 20;

  /**
   * Messages stop growing once a round trip takes this long. That is enough to measure the
   * bandwidth, and keeps a slow link from taking much longer to measure than a fast one.
   */
  private static final long TELLING_NANOS = 10_000_000;

  private static final long PING_NANOS = 10_000_000;

  /**
   * How long the first latency test lasts, so that the JIT can compile the transfer code at both
   * ends.
   */
  private static final long FIRST_PING_NANOS = 300_000_000;

  record Timing(double latencyMicros, double gigabytesPerSecond) {}

  private final Communicator comm;
  private final Buffer memory;
  private final Buffer answer;
  private final int[] order = new int[2];

  /**
   * All ranks must call this constructor together. The buffer is in GPU memory if the communicator
   * has a GPU.
   */
  LinkTimer(Communicator comm) {
    this.comm = comm;
    memory = comm.allocate(DataType.INT8, MOST_BYTES);
    answer = memory.slice(0, ANSWER_BYTES);
  }

  /**
   * Measures the link to a peer, which must be in {@link #serve}.
   *
   * @param cold whether either end has not yet used a link of this kind
   */
  Timing time(int peer, boolean cold) {
    long ping = quickest(peer, ANSWER_BYTES, 2); // This also connects the link.
    long deadline = System.nanoTime() + (cold ? FIRST_PING_NANOS : PING_NANOS);
    do {
      ping = Math.min(ping, quickest(peer, ANSWER_BYTES, 16));
    } while (System.nanoTime() - deadline < 0);
    int bytes = FEWEST_BYTES;
    while (bytes < MOST_BYTES && quickest(peer, bytes, 2) < Math.max(TELLING_NANOS, 10 * ping)) {
      bytes *= 4;
    }
    long trip = quickest(peer, bytes, 5);
    order(peer, 0, 0);
    return new Timing(ping / 2e3, (double) bytes / trip);
  }

  /** Replies to a peer's messages until its call to {@link #time} is finished. */
  void serve(int peer) {
    do {
      comm.recv(Buffer.of(order), peer);
      Buffer load = memory.slice(0, order[0]);
      for (int trip = 0; trip < order[1]; trip++) {
        comm.recv(load, peer);
        comm.send(answer, peer);
      }
    } while (order[1] > 0);
  }

  private long quickest(int peer, int bytes, int trips) {
    order(peer, bytes, trips);
    Buffer load = memory.slice(0, bytes);
    long least = Long.MAX_VALUE;
    for (int trip = 0; trip < trips; trip++) {
      long start = System.nanoTime();
      comm.send(load, peer);
      comm.recv(answer, peer);
      least = Math.min(least, System.nanoTime() - start);
    }
    return Math.max(1, least);
  }

  private void order(int peer, int bytes, int trips) {
    order[0] = bytes;
    order[1] = trips;
    comm.send(Buffer.of(order), peer);
  }
}
