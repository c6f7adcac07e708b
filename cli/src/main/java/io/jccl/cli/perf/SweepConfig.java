package io.jccl.cli.perf;

/** The parameters that are constant during one sweep over the sizes. */
record SweepConfig(PerfCollective collective, PerfType type, PerfOp op, int root, int ranks) {
  static final int NO_ROOT = -1;

  /**
   * Returns the table's redop column. As in nccl-tests, it is empty for hypercube, and shows the op
   * for sendrecv.
   */
  String opLabel() {
    if (collective == PerfCollective.HYPERCUBE) {
      return "";
    }
    return collective.reduces() || collective == PerfCollective.SENDRECV ? op.toString() : "none";
  }
}
