package io.jccl.topology;

/** XML that is cut short, or whose tags do not match. NCCL fails on such a file too. */
final class UnbalancedXml extends IllegalArgumentException {
  private static final long serialVersionUID = 1;

  UnbalancedXml(String message) {
    super(message);
  }
}
