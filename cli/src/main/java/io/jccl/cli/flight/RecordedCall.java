package io.jccl.cli.flight;

/**
 * A call in a flight record.
 *
 * @param peer the other rank of a send or receive; {@link #ALL} for a collective
 * @param arguments the other arguments on which ranks must agree, as in {@code 10 x INT32, SUM}
 */
record RecordedCall(String kind, long sequence, int peer, String arguments, boolean isOpen) {
  static final int ALL = -1;
  static final String ON_GPU = "on a GPU";

  /**
   * The calls that share a sequence counter: all collectives, or the sends to or receives from one
   * peer.
   */
  record Series(String name, int peer) {
    static final Series COLLECTIVES = new Series("collective", ALL);
  }

  boolean isCollective() {
    return peer == ALL;
  }

  boolean isOnGpu() {
    return arguments.endsWith(ON_GPU);
  }

  boolean involves(int rank) {
    return isCollective() || peer == rank;
  }

  Series series() {
    return isCollective() ? Series.COLLECTIVES : new Series(kind, peer);
  }

  /**
   * Returns the series in which another rank has the call that matches this call of {@code caller}.
   * Matching calls have the same sequence number.
   */
  Series matchingSeries(int caller) {
    return isCollective() ? series() : new Series(kind.equals("send") ? "recv" : "send", caller);
  }

  /** Formats the call as in {@code reduce(10 x INT32, SUM, root 2)}. */
  String signature() {
    return kind + "(" + arguments + ")";
  }

  @Override
  public String toString() {
    if (isCollective()) {
      return "collective #" + sequence + ", " + signature();
    }
    String direction = kind.equals("send") ? "to" : "from";
    return "%s #%d %s rank %d (%s)".formatted(kind, sequence, direction, peer, arguments);
  }
}
