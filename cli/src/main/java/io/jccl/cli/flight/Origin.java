package io.jccl.cli.flight;

/** The process that had a rank. */
record Origin(long pid, String host) {
  @Override
  public String toString() {
    return "pid " + pid + " on " + host;
  }
}
