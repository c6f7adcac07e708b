package io.jccl.settings;

/** The values of {@code NCCL_SOCKET_FAMILY}. */
public enum Family {
  AF_INET,
  AF_INET6
}
