package io.jccl.call;

/** The collective or point-to-point operation that a call performs. */
public enum CallKind {
  ALL_REDUCE("allReduce"),
  REDUCE("reduce"),
  REDUCE_SCATTER("reduceScatter"),
  BROADCAST("broadcast"),
  ALL_GATHER("allGather"),
  ALL_TO_ALL("allToAll"),
  ALL_TO_ALL_UNEVEN("allToAll"),
  GATHER("gather"),
  SCATTER("scatter"),
  BARRIER("barrier"),
  SEND("send"),
  RECV("recv");

  private final String methodName;

  CallKind(String methodName) {
    this.methodName = methodName;
  }

  public boolean isTransfer() {
    return this == SEND || this == RECV;
  }

  public boolean reduces() {
    return this == ALL_REDUCE || this == REDUCE || this == REDUCE_SCATTER;
  }

  public boolean hasRoot() {
    return this == REDUCE || this == BROADCAST || this == GATHER || this == SCATTER;
  }

  /** Returns whether the send buffer has a part for each rank. */
  public boolean scatters() {
    return this == REDUCE_SCATTER || this == SCATTER || this == ALL_TO_ALL;
  }

  /** Returns whether the receive buffer has a part from each rank. */
  public boolean gathers() {
    return this == ALL_GATHER || this == GATHER || this == ALL_TO_ALL;
  }

  public boolean hasParts() {
    return scatters() || gathers();
  }

  /** Returns whether a rank uses its send buffer. */
  public boolean usesSendBuffer(boolean isRoot) {
    return this != BARRIER && this != RECV && (isRoot || (this != BROADCAST && this != SCATTER));
  }

  /** Returns whether a rank uses its receive buffer. */
  public boolean usesRecvBuffer(boolean isRoot) {
    return this != BARRIER && this != SEND && (isRoot || (this != REDUCE && this != GATHER));
  }

  /** Returns the name of the API method. */
  @Override
  public String toString() {
    return methodName;
  }
}
