package io.jccl.topology;

/** XML that is cut short, or whose tags do not match. NCCL fails on such a file too. */
final class UnbalancedXmlException extends IllegalArgumentException {
  private static final long serialVersionUID = 1;

  UnbalancedXmlException(String message) {
    super(message);
  }
}
