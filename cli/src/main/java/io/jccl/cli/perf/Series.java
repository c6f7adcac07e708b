package io.jccl.cli.perf;

/** What stays the same in one sweep over the sizes. */
record Series(Collective collective, Type type, Op op, int root, int ranks) {
  static final int NO_ROOT = -1;

  /** The table's redop column, with nccl-tests' two oddities. */
  String opLabel() {
    if (collective == Collective.HYPERCUBE) {
      return "";
    }
    return collective.reduces() || collective == Collective.SENDRECV ? op.toString() : "none";
  }
}
