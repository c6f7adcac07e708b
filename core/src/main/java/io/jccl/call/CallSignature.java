package io.jccl.call;

import io.jccl.DataType;
import io.jccl.MismatchException;

/**
 * Packs everything about a call on which the ranks must agree, except its count, into one word. Two
 * calls match if their signatures and counts are equal.
 *
 * <p>The fields are, from the lowest bit: kind (4 bits), type (4), op (3), GPU flag (1), root (16),
 * the lower 4 bits of the rank's {@linkplain #withRefusalChecksum refusal checksum}, and the lower
 * 32 bits of the call's sequence number.
 */
public final class CallSignature {
  private static final CallKind[] KINDS = CallKind.values();
  private static final DataType[] TYPES = DataType.values();
  private static final ReduceOpKind[] OPS = ReduceOpKind.values();

  private static final int CHECKSUM_SHIFT = 28;
  private static final long CHECKSUM_AND_NUMBER = -1L << CHECKSUM_SHIFT;

  private CallSignature() {}

  public static long of(
      long number, CallKind kind, DataType type, ReduceOpKind op, int root, boolean onGpu) {
    return number << 32
        | (long) root << 12
        | (onGpu ? 1 << 11 : 0)
        | op.ordinal() << 8
        | type.ordinal() << 4
        | kind.ordinal();
  }

  /**
   * Adds the refusal checksum, which covers the kinds of call that the rank has refused. Sequence
   * numbers alone only show whether two ranks have refused the same number of calls.
   */
  public static long withRefusalChecksum(long signature, long refusalChecksum) {
    return signature | ((refusalChecksum & 15) << CHECKSUM_SHIFT);
  }

  /**
   * Returns the signature of a send to {@code receiver} that has the sequence number, refusal
   * checksum, type and GPU flag of the given signature.
   */
  public static long asSendTo(long signature, int receiver) {
    return (signature & CHECKSUM_AND_NUMBER)
        | of(0, CallKind.SEND, type(signature), ReduceOpKind.SUM, receiver, onGpu(signature));
  }

  /**
   * Returns the call's sequence number modulo 2^32. It counts the communicator's collectives, or
   * the transfers from one rank to another.
   */
  public static long number(long signature) {
    return signature >>> 32;
  }

  /** Returns the signature of the same call with the next sequence number. */
  public static long next(long signature) {
    return signature + (1L << 32);
  }

  /** Returns whether one sequence number comes before another, both modulo 2^32. */
  public static boolean precedes(long number, long other) {
    return (int) (number - other) < 0;
  }

  static CallKind kind(long signature) {
    return KINDS[(int) (signature & 15)];
  }

  static DataType type(long signature) {
    return TYPES[(int) (signature >> 4 & 15)];
  }

  static ReduceOpKind op(long signature) {
    return OPS[(int) (signature >> 8 & 7)];
  }

  static boolean onGpu(long signature) {
    return (signature >> 11 & 1) != 0;
  }

  static int root(long signature) {
    return (int) (signature >> 12 & 0xffff);
  }

  static boolean isCorrupt(long signature) {
    return (signature & 15) >= KINDS.length
        || (signature >> 4 & 15) >= TYPES.length
        || (signature >> 8 & 7) >= OPS.length;
  }

  /**
   * Describes the call as a user would recognise it: {@code reduce(1000 x FLOAT32, SUM, root 2)}.
   */
  public static String describe(long signature, long count) {
    if (isCorrupt(signature)) {
      return "damaged";
    }
    CallKind kind = kind(signature);
    DataType type = type(signature);
    String elements =
        switch (kind) {
          case BARRIER -> "";
          case ALL_TO_ALL_UNEVEN -> "lists of " + type;
          case REDUCE_SCATTER, ALL_GATHER, ALL_TO_ALL, GATHER, SCATTER ->
              count + " x " + type + " a rank";
          default -> count + " x " + type;
        };
    return kind
        + "("
        + elements
        + (kind.reduces() ? ", " + op(signature) : "")
        + (kind.hasRoot() ? ", root " + root(signature) : "")
        + ")"
        + (onGpu(signature) ? " on a GPU" : "");
  }

  /** Returns the exception for two ranks whose collectives differ. */
  public static MismatchException mismatch(
      int rank, long signature, long count, int peer, long peerSignature, long peerCount) {
    String own = describeSide(rank, signature, count, peerSignature);
    String other = describeSide(peer, peerSignature, peerCount, signature);
    return new MismatchException(
        "ranks disagree: "
            + (rank < peer ? own + ", but " + other : other + ", but " + own)
            + ". "
            + explanation(
                signature,
                peerSignature,
                "All ranks must make the same collectives in the same order."));
  }

  /**
   * Returns the sentence that explains a mismatch. That is {@code defaultText}, unless the two
   * calls differ in their sequence number or refusal checksum.
   */
  static String explanation(long signature, long otherSignature, String defaultText) {
    return ((signature ^ otherSignature) & CHECKSUM_AND_NUMBER) == 0
        ? defaultText
        : "The ranks are out of step: their earlier calls differ, as when a call was refused on"
            + " only some of them. A refused call uses up its sequence number, even if it is"
            + " repeated.";
  }

  private static String describeSide(int rank, long signature, long count, long otherSignature) {
    String location = onGpu(otherSignature) && !onGpu(signature) ? " on the host" : "";
    return "collective #%d of rank %d is %s%s"
        .formatted(number(signature), rank, describe(signature, count), location);
  }
}
