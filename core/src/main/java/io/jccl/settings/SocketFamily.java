package io.jccl.settings;

/** The values of {@code NCCL_SOCKET_FAMILY} and {@code NCCL_IB_ADDR_FAMILY}. */
public enum SocketFamily {
  AF_INET,
  AF_INET6
}
