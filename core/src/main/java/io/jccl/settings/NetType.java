package io.jccl.settings;

/** The values of {@code NCCL_NET}, which selects the transport between machines. */
public enum NetType {
  IB,
  SOCKET
}
