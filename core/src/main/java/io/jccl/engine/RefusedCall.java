package io.jccl.engine;

import io.jccl.call.CallKind;
import org.jspecify.annotations.Nullable;

/**
 * A call that threw before it was made. It still takes its number, so that the rank's later calls
 * only match those of peers that have refused theirs too.
 *
 * @param kind null for any number of calls of which nothing is known, such as the rest of a group
 * @param peer the peer of a transfer, which may be no rank at all
 */
public record RefusedCall(@Nullable CallKind kind, int peer, Throwable reason) {
  public static RefusedCall unknown(Throwable reason) {
    return new RefusedCall(null, 0, reason);
  }
}
