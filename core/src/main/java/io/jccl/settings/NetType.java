package io.jccl.settings;

/** The value of {@code NCCL_NET}: what joins machines. */
public enum NetType {
  IB,
  SOCKET
}
