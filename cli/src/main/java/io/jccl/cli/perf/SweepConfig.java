package io.jccl.cli.perf;

/** What stays the same in one sweep over the sizes. */
record SweepConfig(PerfCollective collective, PerfType type, PerfOp op, int root, int ranks) {
  static final int NO_ROOT = -1;

  /** The table's redop column, with nccl-tests' two oddities. */
  String opLabel() {
    if (collective == PerfCollective.HYPERCUBE) {
      return "";
    }
    return collective.reduces() || collective == PerfCollective.SENDRECV ? op.toString() : "none";
  }
}
