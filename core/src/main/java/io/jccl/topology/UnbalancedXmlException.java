package io.jccl.topology;

/** Thrown for XML that is truncated or has mismatched tags. NCCL fails on such a file too. */
final class UnbalancedXmlException extends IllegalArgumentException {
  private static final long serialVersionUID = 1;

  UnbalancedXmlException(String message) {
    super(message);
  }
}
