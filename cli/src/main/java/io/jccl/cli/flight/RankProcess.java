package io.jccl.cli.flight;

/** The process in which a rank ran. */
record RankProcess(long pid, String host) {
  @Override
  public String toString() {
    return "pid " + pid + " on " + host;
  }
}
