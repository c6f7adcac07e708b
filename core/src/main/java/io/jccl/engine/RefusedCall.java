package io.jccl.engine;

import io.jccl.call.CallKind;
import org.jspecify.annotations.Nullable;

/**
 * A call that threw before it started. It still uses up its sequence number, so that the rank's
 * later calls only match those of peers that have refused the same call.
 *
 * @param kind the kind of call, or null for any number of unknown calls, such as the rest of a
 *     group
 * @param peer the peer of a transfer, which may be an invalid rank
 */
public record RefusedCall(@Nullable CallKind kind, int peer, Throwable reason) {
  public static RefusedCall unknown(Throwable reason) {
    return new RefusedCall(null, 0, reason);
  }
}
