package io.jccl.settings;

/** The values of {@code NCCL_SOCKET_FAMILY}. */
public enum SocketFamily {
  AF_INET,
  AF_INET6
}
