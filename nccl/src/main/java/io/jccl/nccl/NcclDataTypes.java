package io.jccl.nccl;

import io.jccl.DataType;

/** Converts an {@code ncclDataType_t} to a {@link DataType}. */
final class NcclDataTypes {
  /** {@link DataType} declares its constants in NCCL's order. */
  private static final DataType[] ALL = DataType.values();

  private NcclDataTypes() {}

  static DataType of(int code) {
    if (code < 0 || code >= ALL.length) {
      throw new IllegalArgumentException(
          "the data type is " + code + "; expected 0 to " + (ALL.length - 1));
    }
    return ALL[code];
  }
}
