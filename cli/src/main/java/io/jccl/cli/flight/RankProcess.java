package io.jccl.cli.flight;

/** The process that had a rank. */
record RankProcess(long pid, String host) {
  @Override
  public String toString() {
    return "pid " + pid + " on " + host;
  }
}
