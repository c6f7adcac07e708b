package io.jccl.cli.doctor;

import io.jccl.Buffer;
import io.jccl.Communicator;
import io.jccl.DataType;

/**
 * Times one direction of a link. The sender orders so many trips of so many bytes, and the receiver
 * answers each with a few. The quickest trip counts, since other work can only add to one.
 */
final class LinkTimer {
  private static final int ANSWER_BYTES = 8;
  private static final int FEWEST_BYTES = 64 << 10;
  private static final int MOST_BYTES = 16 << 20;

  /** A trip this long tells the rate, so a slow link costs no more time than a fast one. */
  private static final long TELLING_NANOS = 10_000_000;

  private static final long PING_NANOS = 10_000_000;

  /** Time for both ends to compile the code of a transfer. */
  private static final long FIRST_PING_NANOS = 300_000_000;

  record Timing(double latencyMicros, double gigabytesPerSecond) {}

  private final Communicator comm;
  private final Buffer memory;
  private final Buffer answer;
  private final int[] order = new int[2];

  /** All ranks make one together. Its memory is on the GPU, if the communicator has one. */
  LinkTimer(Communicator comm) {
    this.comm = comm;
    memory = comm.allocate(DataType.INT8, MOST_BYTES);
    answer = memory.slice(0, ANSWER_BYTES);
  }

  /**
   * Times the way to a peer that {@link #serve}s.
   *
   * @param cold whether either end has yet to use such a link
   */
  Timing time(int peer, boolean cold) {
    long ping = quickest(peer, ANSWER_BYTES, 2); // which makes the link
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

  /** Answers a peer until it has its {@link #time}. */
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
