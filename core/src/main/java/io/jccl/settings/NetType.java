package io.jccl.settings;

/** The values of {@code NCCL_NET}, which selects the transport between machines. */
public enum NetType {
  IB,
  SOCKET,

  /** Any other value, which is the name of a plug-in's network. */
  PLUGIN;

  static NetType parse(String text) {
    return text.equalsIgnoreCase("IB") ? IB : text.equalsIgnoreCase("Socket") ? SOCKET : PLUGIN;
  }
}
